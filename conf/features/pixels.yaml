# @package _global_
features:
  _target_: retinalab.models.features.fixed.Pixels

transforms:
  size: 64  # unless the chosen transforms have a size of their own
