# @package _global_
defaults:
  - /shared/ird_retfound/_network
