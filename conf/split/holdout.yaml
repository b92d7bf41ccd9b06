_target_: retinalab.data.splits.Holdout
test_share: 0.15
val_share: 0.15
seed: 0
repeats: 1
folds: null  # run only these, such as [0]
