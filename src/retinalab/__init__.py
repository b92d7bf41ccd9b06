"""Train and judge models on retinal images under one leak-free protocol."""

import importlib
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from retinalab.errors import InputError
from retinalab.process import environment

if TYPE_CHECKING:
    from retinalab.api import Run, bundle, compare, embed, evaluate, report, score, train
    from retinalab.datasets.base import RetinaData
    from retinalab.imaging.source import Source
    from retinalab.inference.predictor import Predictor
    from retinalab.methods.label_modules import ClassificationModule, MultiLabelModule, RegressionModule
    from retinalab.methods.segmentation import SegmentationModule
    from retinalab.registry import register

__all__ = [
    "ClassificationModule",
    "InputError",
    "MultiLabelModule",
    "RegressionModule",
    "RetinaData",
    "Run",
    "SegmentationModule",
    "Source",
    "bundle",
    "compare",
    "embed",
    "evaluate",
    "load",
    "register",
    "report",
    "score",
    "train",
]
# Imported on first use, as torch and Lightning take seconds.
_MODULES = {
    **dict.fromkeys(["Run", "bundle", "compare", "embed", "evaluate", "report", "score", "train"], "api"),
    **dict.fromkeys(["ClassificationModule", "MultiLabelModule", "RegressionModule"], "methods.label_modules"),
    "SegmentationModule": "methods.segmentation",
    "RetinaData": "datasets.base",
    "Source": "imaging.source",
    "register": "registry",
}


def load(
    run: str | os.PathLike[str],
    fold: int | None = None,
    *,
    device: str = "auto",
    precision: str = "auto",
    check: bool = True,
) -> "Predictor":
    """Load a trained run or a bundle, ready to predict.

    Args:
        run: The run, its folder, or a bundle's folder.
        fold: The one fold to use; by default the mean of all.
        device: Where the model runs. `auto` takes a GPU if there is one.
        precision: `auto`, or `32-true` for exact 32-bit arithmetic.
        check: Whether to give no prediction for an image that is no retina, or is unlike the training images.
    """
    from retinalab.inference.predictor import Predictor

    return Predictor(Path(run).expanduser(), fold, device=device, precision=precision, check=check)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'retinalab' has no attribute '{name}'")
    with environment(), warnings.catch_warnings():  # the libraries change both when they are imported
        return getattr(importlib.import_module(f"retinalab.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
