# @package _global_
defaults:
  - /experiment/ird_retfound/_network
