"""What the server that forks worker processes imports for them. Nothing else imports this module."""

import atexit
import gc
import importlib
import os
import signal

from retinalab.process import offline_imports, tune_process
from retinalab.training.logging import quiet_libraries

signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run itself reports Ctrl-C, and the server ends with it
tune_process()
quiet_libraries()
with offline_imports():
    for module in ("retinalab.training.run", "retinalab.methods.fine_tuning", "albumentations", "wandb"):
        importlib.import_module(module)
gc.freeze()  # a collection in a worker would otherwise copy every page that it shares with the server
# The server has nothing to clean up, and at a normal exit Triton would list its frozen objects as leaks.
atexit.register(os._exit, 0)
