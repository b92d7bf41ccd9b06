# @package _global_
defaults:
  - _head
  - _self_
  - override /features: curvelet
  - override /transforms: disc_for_features
  - override /search: mod_poa

model:
  name: ELM
  reduction:
    components: 32
    lda_features: 28
  head:
    _target_: retinalab.models.heads.elm.ElmHead
    hidden: 32
    ridge: 1.0
    balanced: false
    search: ${oc.select:search,null}
