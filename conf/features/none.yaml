# @package _global_
# No image features: the head sees only data.covariates.
features:
  _target_: retinalab.models.features.fixed.NoImage

transforms:
  size: 64  # the images are still read, so that copies stay in one fold
