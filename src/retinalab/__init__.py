"""Train and judge models on retinal images under one leak-free protocol."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retinalab.inference.predictor import Predictor


def load(run: str | Path, fold: int | None = None, *, device: str = "cpu", check: bool = True) -> "Predictor":
    """A trained run, ready to predict: the mean of its folds, or one of them.

    With `check`, an image that is plainly no retina, or is of another kind than the model learned from,
    gets no prediction.
    """
    from retinalab.inference.predictor import Predictor

    return Predictor(Path(run).expanduser(), fold, device=device, check=check)
