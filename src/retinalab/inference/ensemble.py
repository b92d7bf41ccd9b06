"""A run's saved models as one module."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from retinalab.data.covariates import Covariates
from retinalab.errors import InputError, listing
from retinalab.imaging.image_profile import ImageProfile
from retinalab.inference.backend import AUTO, EXACT, Backend
from retinalab.inference.inputs import InputForm
from retinalab.inference.linear_steps import multiplied_out
from retinalab.inference.saved import SavedThreshold, load_model, load_threshold
from retinalab.models.network import Model, Steps
from retinalab.run_files import FOLD_FOLDER, read_record
from retinalab.targets.base import Target

BUNDLE = "bundle.json"  # marks a folder that holds a run's models and nothing of its data


class Ensemble(nn.Module):
    """From prepared images, and any covariates, to the mean of the folds' probabilities or numbers.

    The output is (samples, outputs). A segmenter's is (images, structures, size, size), where above 0.5 is marked.

    Attributes:
        form: What it takes.
        networks: The distinct networks of its folds. Folds share a frozen one.
        operating_point: What the run saved about its threshold, if it has one.
        threshold: The probability from which the second of two classes is predicted, or that of each of several
            labels by name. None means the likeliest class.
    """

    def __init__(
        self, members: dict[int, Model], target: Target, operating_point: SavedThreshold | None = None
    ) -> None:
        super().__init__()
        self.folds, self.target, self.classes = list(members), target, target.scheme.classes
        self.operating_point = operating_point
        self.threshold: float | dict[str, float] | None = None
        if operating_point:
            saved = operating_point.together if len(members) > 1 else operating_point.alone
            self.threshold = dict(zip(self.classes, saved, strict=True)) if isinstance(saved, list) else saved
        self.members, self.models = nn.ModuleList(members.values()), list[Any](members.values())
        self.networks: list[Any] = list(dict.fromkeys(model.network for model in self.models))
        first, self.recipe = self.models[0], self.networks[0].recipe
        covariates = first.covariates or Covariates()
        self.form = InputForm(self.recipe.geometry, first.unit, covariates, first.network.spec.uses_images)
        self.profiles = {
            role: ImageProfile.together([model.profiles[role] for model in self.models if role in model.profiles])
            for role in {role for model in self.models for role in model.profiles}
        }
        if self.recipe.transforms.detect_crops:  # it takes ready crops and whole photographs alike
            outlines = [profile.ranges.pop("rounded", [0.0]) for profile in self.profiles.values()]
            if outlines and not any(map(max, outlines)):  # its own crops are rectangles, and so are detected
                self.recipe = replace(self.recipe, geometry=replace(self.recipe.geometry, disc_crops=False))
        self.eval().requires_grad_(False)

    @classmethod
    def load(cls, run: Path, fold: int | None = None) -> Ensemble:
        """Load all of a finished run's folds, or only the one with the number `fold`."""
        numbers = fold_numbers(run)
        if fold is None:
            _check_whole(run, numbers)
        if fold is not None and fold not in numbers:
            raise InputError(f"{run} has no fold {fold}. Its folds are {listing(numbers, 12)}.")
        members: dict[int, Model] = {}
        for number in numbers if fold is None else [fold]:
            members[number], target = load_model(run / f"fold_{number}", [each.network for each in members.values()])
            # For a run too, so that its bundle, which must not hold principal components, predicts exactly as it does.
            members[number].steps = Steps(*multiplied_out(members[number].steps))
        return cls(members, target, load_threshold(run / f"fold_{number}"))

    def backend(self, device: str = AUTO, precision: str = AUTO) -> Backend:
        """Return the backend of these names. With `auto`, a model that was scored exactly is run exactly."""
        is_exact = precision == AUTO and any(model.exact for model in self.models)
        return Backend.named(device, EXACT if is_exact else precision).suited_to(self.models[0].network)

    def logits(self, images: Tensor | None, sample: Tensor | None = None, covariates: Tensor | None = None) -> Tensor:
        """Return each fold's logits, stacked on a first axis. The arguments are those of `forward`."""
        if images is None:
            assert covariates is not None
            images = self.networks[0].example(1).to(covariates.device).expand(covariates.shape[0], -1, -1, -1)
        return self.finish([network(images) for network in self.networks], sample, covariates)

    def finish(self, outputs: list[Tensor], sample: Tensor | None = None, covariates: Tensor | None = None) -> Tensor:
        """Return the same from the outputs of the `networks`."""
        each = (model.finish(outputs[self.networks.index(model.network)], sample, covariates) for model in self.models)
        return torch.stack(list(each))

    def mean_logits(self) -> nn.Module:
        """Return a module that gives the folds' mean logits."""
        return _MeanLogits(self)

    def forward(self, images: Tensor | None, sample: Tensor | None = None, covariates: Tensor | None = None) -> Tensor:
        """Return the folds' mean output for each sample.

        Args:
            images: (images, channels, size, size) in grey levels. A model of covariates alone also takes None.
            sample: Each image's sample, (images,) from 0. None makes each image a sample.
            covariates: (samples, k) as `form.covariates` encodes them, if the model takes any.
        """
        return self.target.activation(self.logits(images, sample, covariates))


def fold_numbers(run: Path) -> list[int]:
    """Return the numbers of a run's saved models, or refuse a folder that has none."""
    names = (FOLD_FOLDER.fullmatch(path.parent.name) for path in run.glob("fold_*/model.json"))
    numbers = sorted(int(name[1]) for name in names if name)
    if not numbers:
        inner = sorted(path.parents[1] for path in run.glob("*/fold_*/model.json"))
        hint = f"Name one run, such as {inner[0]}." if inner else "Name the folder that holds fold_0 and the like."
        raise InputError(f"{run} holds no trained model. {hint}")
    return numbers


def final_record(run: Path) -> Path:
    """Return the file that a finished run, or a bundle, lists its folds in."""
    return run / (BUNDLE if (run / BUNDLE).exists() else "metrics.json")


def _check_whole(run: Path, numbers: list[int]) -> None:
    """Refuse a run whose saved models are not the ones that it was scored with."""
    if not (record := final_record(run)).exists():
        raise InputError(f"{run} is unfinished. Finish it with `retinalab resume`, or pick fold {numbers[0]}.")
    scored = read_record(record).get("folds", numbers)
    if len(scored) != len(numbers):
        remedy = "Copy the whole run folder" if len(scored) > len(numbers) else "Move the added fold folders out"
        raise InputError(
            f"{run} was trained with {len(scored)} folds, but has the models of {len(numbers)} "
            f"({listing((f'fold_{number}' for number in numbers), 12)}). {remedy}, or pick one fold, "
            f"as in --fold {numbers[0]} (for evaluate, fold={numbers[0]})."
        )


class _MeanLogits(nn.Module):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, images: Tensor) -> Tensor:
        return self.ensemble.logits(images).mean(dim=0)
