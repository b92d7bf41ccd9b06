# @package _global_
model:
  init: null  # start from an earlier run, or from RUN/fold_N; its patients are kept out of the scores
  lr: 1e-3
  weight_decay: 0.0
  schedule: cosine  # or constant
  warmup: 0.0  # a fraction of the steps
  optimizer:  # its other arguments take a plus
    _target_: torch.optim.AdamW
    _partial_: true
