"""Start a run and resume it, killing it ten times. Forks share the imports, which take most of a start."""

import importlib
import os
import random
import signal
import sys
import threading
from pathlib import Path

from retinalab.cli.main import main
from retinalab.methods.label_modules import ClassificationModule


def doomed(arguments, steps, delay):
    """Die a moment after some step: in a later step, in validation, or while a checkpoint or a fold is written."""
    loss, taken = ClassificationModule.training_loss, []

    def counted(task, batch):
        taken.append(1)
        if len(taken) == steps:
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
        if len(taken) > steps + 5:  # so that a fast machine cannot finish first
            threading.Event().wait()
        return loss(task, batch)

    ClassificationModule.training_loss = counted
    main(arguments)


if __name__ == "__main__":
    folder, *overrides = sys.argv[1:]
    for module in ("retinalab.training.run", "albumentations", "torch._dynamo"):
        importlib.import_module(module)
    chance, kills = random.Random(0), 0
    for _ in range(10):
        begun = (Path(folder) / "config.yaml").exists()
        arguments = ["resume", folder] if begun else ["train", *overrides, f"hydra.run.dir={folder}"]
        steps, delay = chance.randint(3, 16), chance.uniform(0, 0.08)
        if (child := os.fork()) == 0:
            doomed(arguments, steps, delay)
            os._exit(0)
        kills += os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    print(kills, "kills")
