# Lightning's own checkpoints, in fold_N/checkpoints. The saved model does not need them.
model_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: val_loss
  mode: min
  save_top_k: 1
