_target_: retinalab.data.splits.Official
val_share: 0.125  # of the training set, where the dataset has no validation set
seed: 0
repeats: 1
folds: null  # run only these, such as [0]
