defaults:
  - _common
  - _self_

_target_: retinalab.datasets.glaucoma.RimOne
root: data/rimone
partition: null  # by_hospital or randomly; null takes by_hospital where both are found
