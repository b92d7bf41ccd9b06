_target_: retinalab.training.tracking.Tracker
