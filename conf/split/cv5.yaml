_target_: retinalab.data.splits.CrossValidation
n_folds: 5
val_share: 0.125  # of what is not tested
seed: 0
repeats: 1
folds: null  # run only these, such as [0]
