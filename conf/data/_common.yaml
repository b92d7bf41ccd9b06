root: ???
task: null  # null is the dataset's first
where: null  # keep the rows that meet a condition, such as "age >= 40"
relabel: null  # merge classes or leave them out, such as {PDR:DR,NPDR:DR,9:null}
unit: null  # image, or patient for all of a patient's images as one sample; null is image, or the task's own
patient_label: null  # where a patient's images disagree: max, min, mean or skip; null is the worse eye, or asks
covariates: null  # columns that the model sees beside the image, such as [age,sex]
unknown_values: null  # cells that stand for unknown, such as [999] in any column or [IOP=99] in one
decimal: null  # point or comma, where a column such as 1,234 does not show its decimal mark
limit: null  # about this many images: a stratified subset of whole patients
skip_missing: false  # go on without images that are listed but not on disk
shuffle_labels: false  # a control, which must score at chance; each seed gives another permutation
batch_size: 32  # for each device
workers: null  # loading processes; null is none on a CPU and up to 8 for each GPU
balanced_sampler: false
blended_pairs: 0  # extra training images per class, each a blend of two
