"""Our own few lines in the terminal, without the libraries' advice."""

import logging
import os
import sys
import warnings

from retinalab.process import has_nonzero_rank

LIBRARIES = ("pytorch_lightning", "lightning_fabric", "huggingface_hub", "timm", "torch", "matplotlib")


def quiet_libraries() -> None:
    """Show our messages and hide the libraries' warnings, unless RETINALAB_DEBUG is set.

    Call this again after importing the libraries, which set their own levels. It changes the whole process, so the
    Python API calls it only within `isolated`.
    """
    ours = logging.getLogger("retinalab")
    ours.handlers, ours.propagate = [logging.StreamHandler(sys.stderr)], False
    ours.setLevel(logging.WARNING if has_nonzero_rank() else logging.INFO)
    if os.environ.get("RETINALAB_DEBUG"):
        return
    warnings.simplefilter("ignore")
    logging.raiseExceptions = False  # on a full disk, each line of W&B's own log would print a traceback
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    for library in LIBRARIES:
        logging.getLogger(library).setLevel(logging.ERROR)
