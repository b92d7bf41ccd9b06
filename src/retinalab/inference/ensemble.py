"""A run's saved models as one module."""

from pathlib import Path

import torch
from torch import Tensor, nn

from retinalab.errors import InputError, listing
from retinalab.imaging.image_profile import ImageProfile
from retinalab.inference.saved import load_model
from retinalab.models.heads.sklearn_layers import Decision
from retinalab.models.network import Model
from retinalab.run_files import FOLD_FOLDER, read_record
from retinalab.targets.label_scheme import LabelScheme


class Ensemble(nn.Module):
    """From prepared images, (batch, channels, size, size) in grey levels, to the folds' mean probabilities.

    A classifier gives (batch, classes). A segmenter gives (batch, 1, size, size), where above 0.5 is lesion.
    """

    def __init__(self, members: dict[int, Model], scheme: LabelScheme) -> None:
        super().__init__()
        self.folds, self.scheme = list(members), scheme
        self.members = nn.ModuleList(members.values())
        first = members[self.folds[0]]
        self.recipe = first.network.recipe
        self.frozen = first.network.outputs == 0  # then all folds share one network
        self.profiles = {
            column: ImageProfile.together(
                [each.profiles[column] for each in members.values() if column in each.profiles]
            )
            for column in {column for member in members.values() for column in member.profiles}
        }
        decisions = [step for member in members.values() for step in member.steps if isinstance(step, Decision)]
        self.segments = bool(decisions)
        # The share of the field that a segmenter must mark for the image to count as positive.
        self.least_area = float(torch.stack([step.least_area for step in decisions]).mean()) if decisions else 0.0
        self.eval().requires_grad_(False)

    @classmethod
    def load(cls, run: Path, fold: int | None = None) -> "Ensemble":
        """Load all of a finished run's folds, or only the one with the number `fold`."""
        names = (FOLD_FOLDER.fullmatch(path.parent.name) for path in run.glob("fold_*/model.json"))
        numbers = sorted(int(name[1]) for name in names if name)
        if not numbers:
            inner = sorted(path.parents[1] for path in run.glob("*/fold_*/model.json"))
            hint = f"Name one run, such as {inner[0]}." if inner else "Name the folder that holds fold_0 and the like."
            raise InputError(f"{run} holds no trained model. {hint}")
        if fold is None:
            _check_whole(run, numbers)
        if fold is not None and fold not in numbers:
            raise InputError(f"{run} has no fold {fold}. Its folds are {listing(numbers, 12)}.")
        members, shared = {}, None
        for number in numbers if fold is None else [fold]:
            members[number], scheme = load_model(run / f"fold_{number}", shared)
            shared = members[number].network if members[number].network.outputs == 0 else None
        return cls(members, scheme)

    def logits(self, images: Tensor) -> Tensor:
        """Each fold's, stacked on a first axis."""
        members: list[Model] = list(self.members)  # type: ignore[arg-type]
        if self.frozen:
            features = members[0].network(images)
            return torch.stack([member.steps(features) for member in members])
        return torch.stack([member(images) for member in members])

    def mean_logits(self) -> nn.Module:
        """A segmenter's output before the sigmoid."""
        return _MeanLogits(self)

    def forward(self, images: Tensor) -> Tensor:
        logits = self.logits(images)
        return logits.mean(dim=0).sigmoid() if self.segments else logits.softmax(dim=2).mean(dim=0)


def _check_whole(run: Path, numbers: list[int]) -> None:
    """Refuse a run whose saved models are not the ones that it was scored with."""
    if not (run / "metrics.json").exists():
        raise InputError(f"{run} is unfinished. Finish it with `retinalab resume`, or pick fold {numbers[0]}.")
    scored = read_record(run / "metrics.json").get("folds", numbers)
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
