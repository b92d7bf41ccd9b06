# @package _global_
features:
  _target_: retinalab.models.features.fixed.Backbone
  network:
    _target_: retinalab.models.networks.retfound.Retfound
    weights: RETFound_mae_natureCFP  # a hub name or a file

transforms:
  size: 224  # unless the chosen transforms have a size of their own
