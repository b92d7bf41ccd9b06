defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.own_folders.OwnFolders
patient_pattern: null  # a regular expression whose first group is the patient, such as ^([^_]+)_
classes: null  # the classes in order, such as [normal,mild,severe]; of two, the second is the positive one
disc_crops: false  # true if the images are already cropped to the optic disc
