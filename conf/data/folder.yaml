defaults:
  - _common
  - _self_

_target_: retinalab.datasets.own_folders.OwnFolders
patient_pattern: null  # a regular expression whose first group is the patient in a file's name, such as ^([^_]+)_
missing_patients: null  # where only some images have a patient id, the others are: separate, above or skip
class_level: null  # which folder is the class: 2 for SITE/CLASS/image.jpg; null is the first
target: null  # class, multilabel or number; null is class, and asks if the labels look otherwise
blank_means_no: null  # for several labels, whether an empty cell is no: true, false, or a list of columns
classes: null  # the classes in order, such as [normal,mild,severe]; of two, the second is the positive one
modality: null  # fundus, oct or other; null is fundus, unless the images look like OCT
disc_crops: false  # true if the images are already cropped to the optic disc
