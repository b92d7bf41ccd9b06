_target_: retinalab.training.tracking.CsvTracker
