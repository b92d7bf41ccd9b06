"""What the server that forks worker processes imports for them. Nothing else imports this module."""

import gc
import importlib

from retinalab.process import offline_imports, tune_process
from retinalab.training.logging import quiet_libraries

tune_process()
quiet_libraries()
with offline_imports():
    for module in ("retinalab.training.run", "retinalab.methods.fine_tuning", "albumentations", "wandb"):
        importlib.import_module(module)
gc.freeze()  # a collection in a worker would otherwise copy every page that it shares with the server
