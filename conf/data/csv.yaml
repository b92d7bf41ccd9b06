defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.own_table.OwnTable
labels: null  # a CSV or Excel file; null takes the only one in root
encoding: null  # of a CSV file, such as cp1250; null guesses it
classes: null  # the classes in order, such as [normal,mild,severe]; of two, the second is the positive one
disc_crops: false  # true if the images are already cropped to the optic disc
columns:  # headings, where they are not the usual ones; none ignores a column
  image: null
  label: null
  patient: null
  eye: null
  split: null
  mask: null
  disc_x: null
  disc_y: null
