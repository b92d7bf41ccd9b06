_target_: retinalab.data.splits.Supplied
path: ???  # in the form of a run's splits.csv
val_share: 0.125  # where the file names no validation set
seed: 0
folds: null
