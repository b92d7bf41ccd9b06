defaults:
  - _self_
  - data: null
  - split: cv5
  - shared/common
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
