# @package _global_
defaults:
  - timm
  - _self_

model:
  name: Tiny ViT with random weights (a stand-in, not RETFound)
  network:
    name: vit_tiny_patch16_224
    pretrained: false
    options: {depth: 2, global_pool: avg}
