defaults:
  - _self_
  - data: null
  - threshold: youden  # with nothing set, the model keeps its own
  - logger: wandb
  - _common
  - _report
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: ???  # the folder of a finished training run
fold: null  # one fold's model; null averages them all
device: auto  # a GPU if there is one; or such as cpu or cuda:1
precision: auto  # the device's fastest; 32-true is exact
part: all  # or train, val or test of the data's official split
same_patient_ids: true  # in your own data, an id that the run trained on is the same patient
meanings: null  # the model's class for each of the data's, where they cannot be matched by themselves
