defaults:
  - _common
  - _self_

_target_: retinalab.datasets.demo.DemoOct
root: ${cache_dir}/generated
patients: 60
size: 320
seed: 0
