defaults:
  - _common
  - _self_

_target_: retinalab.datasets.widefield.WidefieldTable
root: data/uwa_ird
labels: null  # a CSV or Excel file; null takes the only one in root
encoding: null  # of a CSV file, such as cp1250; null guesses it
target: null  # class, multilabel or number; null is class, and asks if the labels look otherwise
blank_means_no: null  # for several labels, whether an empty cell is no: true, false, or a list of columns
classes: null  # the classes in order, such as [normal,mild,severe]; of two, the second is the positive one
patient_pattern: null  # a regular expression whose first group is the patient in a file's name, such as ^([^_]+)_
missing_patients: null  # where only some images have a patient id, the others are: separate, above or skip
widefield:
  _target_: retinalab.imaging.widefield.Widefield
  crop: 1024  # raw pixels round the disc; null keeps the whole retina
  stride: 4
  modalities: both  # or colour, or faf
  faf_clahe: 2.0
columns:  # headings, where they are not the usual ones; none ignores a column
  image: null
  label: null
  patient: null
  eye: null
  split: null
  disc_x: null
  disc_y: null
  faf: null
  faf_disc_x: null
  faf_disc_y: null
