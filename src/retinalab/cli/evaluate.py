"""`retinalab evaluate`."""

from retinalab.cli.hydra_main import run_with_hydra
from retinalab.configuration import jobs

HELP = """\
Score a trained run on other data, with nothing refitted. Images that it learned from are left out.
RUN may be a bundle, which has no record of them: give it only other patients' images.

  retinalab evaluate run=RUN data=messidor2 data.root=...
  retinalab evaluate run=RUN data=odir data.task=referable
  retinalab evaluate -m run=RUN data=origa,acrima

`data` takes the same choices and settings as in training. The other settings:

  fold=N                  one fold's model, instead of the mean of all
  part=test               only that part of the data's official split
  data.unit=image         give a model of patients one image at a time
  device=cuda:1           where to compute; by default a GPU, if there is one
  precision=32-true       exact arithmetic, instead of the device's fastest
  meanings=[...]          the model's class, label or number for each of the data's, where their names differ
  threshold.sensitivity=  another operating point, chosen on the run's validation data; also specificity and value
  report.subgroups=[...]  the data's own columns to break the scores down by
  same_patient_ids=false  if ids that the run trained on belong to other people here
"""


def main(arguments: list[str]) -> None:
    run_with_hydra(jobs.evaluate, "evaluate", HELP, arguments)
