# @package _global_
defaults:
  - /shared/ird_retfound/retfound
