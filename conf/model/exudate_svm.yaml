# @package _global_
defaults:
  - _self_
  - override /transforms: colour_512

model:
  _target_: retinalab.tasks.exudate_svm.ExudateTask
  name: Exudate SVM
  detector:
    _target_: retinalab.models.exudates.detector.ExudateSvm
