# Your own data's split, if it has one. Otherwise the same folds as cv5.
_target_: retinalab.data.splits.Automatic
n_folds: null  # null is 5
val_share: 0.125  # of what is not tested
seed: 0
repeats: 1
folds: null  # run only these, such as [0]
