# @package _global_
features:
  _target_: retinalab.models.features.fixed.Curvelets
  scales: null  # those to keep, 1 being the coarsest; null keeps all
  angles: 16
  pool: 1  # average the magnitudes over cells of this side
  log: false

transforms:
  size: 128  # unless the chosen transforms have a size of their own
