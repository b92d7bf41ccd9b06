defaults:
  - _self_
  - data: null
  - logger: wandb
  - shared/common
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: ???  # the folder of a finished training run
fold: null  # one fold's model; null averages them all
part: all  # or train, val or test of the data's official split
same_patient_ids: true  # in your own data, an id that the run trained on is the same patient
meanings: null  # the model's class for each of the data's, where they cannot be matched by themselves

hydra:
  help:
    template: |
      Score a trained run on other data, with nothing refitted. Images that it learned from are left out.

        retinalab evaluate run=RUN data=messidor2 data.root=...
        retinalab evaluate run=RUN data=odir data.task=referable
        retinalab evaluate -m run=RUN data=origa,acrima

      `data` takes the same choices and settings as in training. The other settings:

        fold=N          one fold's model, instead of the mean of all
        part=test       only that part of the data's official split
        meanings=[...]  the model's class for each of the data's, where they cannot be matched by themselves
        same_patient_ids=false   if ids that the run trained on belong to other people here
