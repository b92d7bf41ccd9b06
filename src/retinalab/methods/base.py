"""What the code that runs folds asks of every method."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import Logger

from retinalab.data.augment import Augment
from retinalab.data.loaders import ordered_loader
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import SampleTable
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import EXACT, REFERENCE, Backend
from retinalab.inference.scoring import outputs
from retinalab.models.network import Architecture, Model
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.base import Target

NewTrainer = Callable[..., Trainer]  # its keyword arguments replace the user's settings; `callbacks` add to theirs
Row = dict[str, float]


class Unused(NamedTuple):
    """Settings that a part of a run does not read."""

    pattern: str  # a regular expression for the dotted name of a setting, or of a group with all that is in it
    reason: str  # completes "Settings with no effect, as ..."


class FoldCost(NamedTuple):
    """Roughly what fitting one fold takes."""

    pixels: float  # that the network is shown in all epochs
    memory: float  # in bytes


@dataclass(frozen=True)
class TrainingFold:
    """All that a method is given in one fold. The test samples are not in it.

    Attributes:
        data: The training and validation samples.
        train, val: Rows of `data`.
        index: The fold's number, for messages.
        is_global_zero: Whether this process has rank 0 among those that train together.
        backend: This process's device, and the run's precision.
        progress_line: The terminal's line for its progress bar, as other folds may be running too.
        checkpoint: Where to keep the state of an unfinished fit.
        new_trainer: Makes a Trainer with the user's settings and callbacks, and with `logger`.
        fixed_validation: Whether a method with inner folds must validate on `val` alone, as it is another site or
            period.
    """

    data: PreparedData
    train: np.ndarray
    val: np.ndarray
    index: int
    augment: Augment
    seed: int
    is_global_zero: bool
    backend: Backend
    progress_line: int
    checkpoint: Path
    new_trainer: NewTrainer
    logger: Logger
    fixed_validation: bool = False

    def inner_folds(self, count: int) -> np.ndarray:
        """Return (inner folds, samples): whether each of up to `count` inner folds holds a sample out."""
        samples = self.data.samples
        first = samples.first_rows(np.arange(len(samples)))
        if self.fixed_validation:
            return np.isin(first, self.val)[None]
        parts = assign_parts(random_ranks(self.data.patients[first], self.seed), samples.labels[first], [1.0] * count)
        return parts == np.unique(parts)[:, None]


@dataclass(frozen=True)
class Fit:
    """What a method made of a fold.

    Attributes:
        model: The model, not yet calibrated.
        history: A row for each epoch or iteration.
        details: Plain values for the report.
        notes: What a reader must know of this fit.
        backend: Where and how to run the model for its scores.
        out_of_fold: Logits for all the fold's samples, each from a fit without its patient. They stand in for the
            validation predictions of a model that was also trained on the validation rows. With `fixed_validation`,
            they are of the validation rows alone.
    """

    model: Model
    history: list[Row] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    backend: Backend = REFERENCE
    out_of_fold: np.ndarray | None = None


class Method:
    """The settings of one way to fit a model. It keeps nothing from one fold to the next.

    Attributes:
        kinds: The kinds of target that it learns; by default only `kind`.
        kind: The kind that it is to learn, which `for_data` sets.
        plan: What `planned` decided, if anything. It is kept as plan.json.
        sees_covariates: Whether its model takes the covariates. If not, the runner stacks them on its outputs.
        name: Its name in reports.
        architecture: Its network, or its fixed features.
        calibrate: Whether the runner calibrates its output on the validation predictions.
        columns: The dataset's own columns that it learns from.
        validates_out_of_fold: Whether its validation predictions cover the training samples too.
        monitor: The validation metric whose best epoch it keeps, if any.
        init: An earlier run, or one of its folds, whose weights it starts from.
    """

    kind: type[Target]
    plan: dict[str, Any] | None = None
    sees_covariates = False
    name: str
    architecture: Architecture
    calibrate = True
    validates_out_of_fold = False
    columns: Sequence[str] = ()
    monitor: str | None = None
    init: Path | None = None

    @property
    def kinds(self) -> tuple[type[Target], ...]:
        return (self.kind,)

    def supports(self, target: Target) -> bool:
        """Return whether it can learn this target."""
        return isinstance(target, self.kinds)

    def planned(
        self, samples: SampleTable, recipe: Recipe, backend: Backend, saved: dict[str, Any] | None
    ) -> tuple[Method, Recipe]:
        """Return the method and the preprocessing to use on this data. `saved` is the `plan` of a resumed run."""
        return self, recipe

    def for_data(self, samples: SampleTable) -> Self:
        """Return a copy whose settings are resolved for this kind of target, or refuse a kind that it cannot learn."""
        if not isinstance(samples.target, self.kinds):
            raise InputError(
                f"{self.name} cannot learn {samples.target.needs}. Choose another model, such as model=probe."
            )
        method = copy(self)
        method.kind = type(samples.target)
        return method

    def check(self, samples: SampleTable, recipe: Recipe) -> None:
        """Refuse what cannot work or cannot be saved, before any image is prepared."""

    def backend(self, offered: Backend, samples: SampleTable, recipe: Recipe) -> Backend:
        """Return the backend that it will use, given the one that the settings and the machine offer."""
        return replace(offered, precision=EXACT, exact=True)

    def fold_cost(self, samples: SampleTable, recipe: Recipe, batch_size: int, epochs: int) -> FoldCost | None:
        """Estimate what a fold takes, or return None if fitting folds side by side gains too little."""
        return None

    def logged_metrics(self) -> list[str]:
        """List what it logs after each epoch, which is what a callback can monitor. Empty if it has no epochs."""
        return []

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        """Yield the settings outside the model's own that it does not read, and its own that are idle on this data.

        By default a model is fitted in one go, and Lightning's Trainer only places it on a device.
        """
        placing = "accelerator|devices|precision|parallel_folds|num_nodes|strategy|deterministic|benchmark"
        yield Unused(rf"trainer\.(?!(?:{placing})$)\w+|callbacks", "this model is not trained in epochs")
        yield Unused(r"augment|data\.(balanced_sampler|blended_pairs)", "this model draws no random batches")

    def prepare(self, data: PreparedData, rows: np.ndarray, new_trainer: NewTrainer, backend: Backend) -> PreparedData:
        """Return the data with whatever all folds share computed for these rows. Nothing may be learned here."""
        return data

    def fit(self, fold: TrainingFold) -> Fit | None:
        """Fit a new model. With several processes, all are called and only rank 0 returns it."""
        raise NotImplementedError

    def logits(self, fit: Fit, data: PreparedData, rows: np.ndarray) -> np.ndarray:
        """Return a fitted model's logits for each sample among some rows. A number is in its own units."""
        batches = ordered_loader(data, rows)
        inputs = ((each.images, each.sample, each.covariates if self.sees_covariates else None) for each in batches)
        return outputs(fit.model, inputs, fit.backend)


def activated(target: Target | type[Target], logits: np.ndarray) -> np.ndarray:
    """Return one model's probabilities or numbers, in double precision, from its logits (samples, outputs)."""
    return target.activation(torch.from_numpy(logits).double()[None]).numpy()


def check_whole_images(recipe: Recipe) -> None:
    """Refuse preprocessing under which a segmenter's output would not line up with its masks."""
    if recipe.imf.band or recipe.input_size != recipe.transforms.size:
        raise InputError("A segmenter takes neither an IMF band nor transforms.input_size. Leave them unset.")
