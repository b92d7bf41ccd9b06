# Each site, or other group, is tested by a model that learned from the others.
_target_: retinalab.data.group_split.Group
column: site
n_folds: null  # share whole groups among this many folds; null leaves out one at a time
missing: null  # an image with an empty cell: skip, or patient to take the value of the patient's other images
val_by: column  # whole groups are for validation; patient draws at random from all training groups
val_share: 0.125  # of what is not tested, as nearly as whole groups allow
seed: 0
repeats: 1
folds: null  # run only these, such as [0] or [Leeds]
