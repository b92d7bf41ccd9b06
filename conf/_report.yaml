# @package _global_
report:
  subgroups: []  # the data's own columns to break the scores down by, such as [sex,age]
  formats: [svg, png]  # of the files in figures/; also pdf, eps and tiff
