# @package _global_
features:
  _target_: retinalab.models.features.fixed.Backbone
  network:
    _target_: retinalab.models.networks.retfound.Retfound
    weights: RETFound_mae_natureCFP  # a hub name or a file, also RETFound-Green's
    antialias: null  # when position embeddings are resized; null is as its authors do
  pooling: null  # null is its authors'; or class_and_mean, normed_mean, own

transforms:
  size: ${retfound:size,${features.network.weights},224}  # unless the chosen transforms have a size of their own
