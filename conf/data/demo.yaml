defaults:
  - _common
  - _self_

_target_: retinalab.datasets.demo.Demo
root: ${cache_dir}/generated
patients: 80
size: 512
seed: 0
