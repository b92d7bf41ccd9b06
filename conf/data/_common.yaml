root: ???
task: null  # null is the dataset's first
where: null  # keep the rows that meet a condition, such as "age >= 40"
relabel: null  # merge classes or leave them out, such as {PDR:DR,NPDR:DR,9:null}
limit: null  # about this many images: a stratified subset of whole patients
skip_missing: false  # go on without images that are listed but not on disk
shuffle_labels: false  # a control, which must score at chance; each seed gives another permutation
batch_size: 32  # for each device
workers: null  # loading processes; null is none on a CPU and up to 8 for each GPU
balanced_sampler: false
blended_pairs: 0  # extra training images per class, each a blend of two
