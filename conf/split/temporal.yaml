# Train on the images from before a date, and test on the later ones.
_target_: retinalab.data.temporal_split.Temporal
column: date
cutoff: null  # the first day of the test period, such as 2022-01-31, 2022-01 or 2022
date_order: null  # dmy, mdy or ymd, where the dates do not show it
both_sides: test  # of a patient seen in both periods, keep the test images or the train images
missing: null  # an image with an empty cell: skip, or patient to take the date of the patient's other images
val_by: column  # the latest training patients are for validation; patient draws them at random
val_share: 0.125  # of what is not tested
seed: 0
repeats: 1
folds: null
