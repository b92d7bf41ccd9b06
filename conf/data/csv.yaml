defaults:
  - _common
  - _self_

_target_: retinalab.datasets.own_table.OwnTable
labels: null  # a CSV or Excel file; null takes the only one in root
encoding: null  # of a CSV file, such as cp1250; null guesses it
target: null  # class, multilabel or number; null is class, and asks if the labels look otherwise
blank_means_no: null  # for several labels, whether an empty cell is no: true, false, or a list of columns
classes: null  # the classes in order, such as [normal,mild,severe]; of two, the second is the positive one
patient_pattern: null  # a regular expression whose first group is the patient in a file's name, such as ^([^_]+)_
missing_patients: null  # where only some images have a patient id, the others are: separate, above or skip
mask_values: null  # the values that mark each structure, such as {disc:[0,128],cup:[0]}; masks of two values need none
mask_columns: null  # where each structure has files of its own, their columns, such as {disc:disc_file,cup:cup_file}
modality: null  # fundus, oct or other; null is fundus, unless the images look like OCT
disc_crops: false  # true if the images are already cropped to the optic disc
columns:  # headings, where they are not the usual ones; none ignores a column
  image: null  # or a list, such as [left,right], where a row has several images
  label: null  # or a list of yes/no columns, such as [DR,AMD]
  patient: null
  eye: null
  split: null
  mask: null
  disc_x: null
  disc_y: null
