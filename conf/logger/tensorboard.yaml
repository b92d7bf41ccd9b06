_target_: retinalab.training.tracking.TensorBoardTracker  # view with: tensorboard --logdir RUN
