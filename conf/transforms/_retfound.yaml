# The whole field in colour, at the size that the network was pretrained at: 392 for RETFound-Green.
defaults:
  - _common
  - _self_

size: ${retfound:size,${model.network.weights},224}
