"""Our own few lines in the terminal, without the libraries' advice."""

import logging
import os
import sys
import warnings

from retinalab.process import is_follower


def quiet_libraries() -> None:
    """Call this again after importing the libraries, which set their own levels. RETINALAB_DEBUG=1 undoes it."""
    ours = logging.getLogger("retinalab")
    ours.handlers, ours.propagate = [logging.StreamHandler(sys.stderr)], False
    ours.setLevel(logging.WARNING if is_follower() else logging.INFO)
    if os.environ.get("RETINALAB_DEBUG"):
        return
    warnings.simplefilter("ignore")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    for library in (
        "pytorch_lightning",
        "lightning_fabric",
        "huggingface_hub",
        "timm",
        "torch",
        "matplotlib",
    ):
        logging.getLogger(library).setLevel(logging.ERROR)
