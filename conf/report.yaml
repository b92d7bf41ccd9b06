defaults:
  - _self_
  - threshold: youden  # applied only if a setting of it is given
  - _common
  - _report

data:  # how to read another tool's table
  columns: {id: null, label: null, probability: null, prediction: null, patient: null, fold: null, split: null}
  target: null  # class, multilabel or number; by default the columns tell
  classes: null  # in order; of two, the second is the positive one. Or the labels to score
  patient_pattern: null
  missing_patients: null  # separate, above or skip, where only some rows name a patient
  encoding: null
