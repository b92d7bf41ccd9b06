# Later entries win, and the command line wins over all. A model brings its own transforms and augmentation.
defaults:
  - _self_
  - data: demo
  - split: auto
  - features: null  # before the transforms, whose own size wins over the one that features bring
  - transforms: colour
  - augment: none
  - search: null
  - threshold: youden
  - trainer: default
  - callbacks: null
  - logger: wandb
  - model: lightcnn
  - imf: fast
  - experiment: null
  - optional experiment@_global_: ${experiment}/${model}  # where a paper has settings of its own for this model
  - _common
  - _report
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0  # of the training; the folds have split.seed
resume: false  # go on with the run in hydra.run.dir
same_patient_ids: true  # with model.init, an id that the earlier run trained on is the same patient
callbacks: {}  # Lightning's, by name: +callbacks.NAME._target_=...

imf:
  _target_: retinalab.imaging.bands.ImfFilter
  band: none  # the modes kept, such as 3-5
  working_size: null  # the size that is decomposed; null is twice transforms.size

hydra:
  callbacks:
    sweep:
      _target_: retinalab.cli.sweeps.SweepStart
