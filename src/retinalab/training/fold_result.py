"""What a finished fold hands back."""

from dataclasses import dataclass

import pandas as pd

from retinalab.data.manifest import TrainingManifest
from retinalab.methods.base import Fit


@dataclass(frozen=True)
class FoldResult:
    """A fold's calibrated model, with its test and validation predictions.

    Attributes:
        also_learned: Images from outside the sample table that the model learned from.
    """

    fit: Fit
    test: pd.DataFrame
    val: pd.DataFrame
    also_learned: TrainingManifest | None = None
