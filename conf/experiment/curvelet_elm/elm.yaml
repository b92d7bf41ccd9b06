# @package _global_
model:
  head:
    hidden: 32  # the paper gives no size
    ridge: 0.0
