defaults:
  - _self_
  - data: null
  - split: auto
  - _common
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
