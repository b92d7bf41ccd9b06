"""Matching a model's classes to those of another dataset."""

from dataclasses import dataclass

import numpy as np

from retinalab.errors import InputError, listing
from retinalab.targets.label_scheme import LabelScheme


@dataclass(frozen=True)
class Match:
    """The label scheme used for scoring, and the mappings to it from the model's and the data's classes."""

    scheme: LabelScheme
    of_model: dict[str, str]
    of_data: dict[str, str]

    def pooled(self, probabilities: np.ndarray) -> np.ndarray:
        """Sum (samples, model classes) probabilities into (samples, scored classes)."""
        return probabilities @ (np.array(list(self.of_model.values()))[:, None] == np.array(self.scheme.classes))


def match(model: LabelScheme, data: LabelScheme, meanings: list[str] | None = None) -> Match:
    """Match two label schemes on the coarser one. `meanings` names the model's class for each of the data's."""
    same = {name: name for name in model.classes}
    if meanings is not None:
        return _as_told(model, data, meanings)
    if not (model.measure and data.measure):  # user-defined classes can be matched only by name
        by_name = {name.casefold(): name for name in model.classes}
        # A subset of names can match, but a subset of numbers cannot: grade 1 of 0-1 is not grade 1 of 0-4.
        fewer_numbers = len(data.classes) < len(by_name) and any(name[:1].isdigit() for name in data.classes)
        if all(name.casefold() in by_name for name in data.classes) and not fewer_numbers:
            return Match(model, same, {name: by_name[name.casefold()] for name in data.classes})
        reason = "their names differ"
    elif model.measure != data.measure:
        reason = f"the model gives {model.measure}, and the data has {data.measure}"
    elif of_model := _within(model, data):
        return Match(data, of_model, {name: name for name in data.classes})
    elif of_data := _within(data, model):
        return Match(model, same, of_data)
    else:
        reason = "they cut the same scale in different places"
    raise InputError(
        f"The model's classes ({listing(model.classes)}) do not match the data's ({listing(data.classes)}): {reason}. "
        "Choose another data.task or, if they do correspond, give the model's class for each of the data's with "
        "meanings=[...]."
    )


def _as_told(model: LabelScheme, data: LabelScheme, meanings: list[str]) -> Match:
    parts = [[meaning] if meaning in model.classes else meaning.split("+") for meaning in meanings]
    named = [name for part in parts for name in part]
    if len(parts) == len(data.classes) and sorted(named) == sorted(model.classes) and len(named) > len(parts):
        owner = {name: theirs for theirs, part in zip(data.classes, parts, strict=True) for name in part}
        return Match(data, {name: owner[name] for name in model.classes}, {name: name for name in data.classes})
    if len(named) == len(parts) == len(data.classes) and set(named) <= set(model.classes):
        return Match(model, {name: name for name in model.classes}, dict(zip(data.classes, named, strict=True)))
    raise InputError(
        f"`meanings` must name one of the model's classes ({listing(model.classes, 20)}) for each of the data's, in "
        f"this order: {listing(data.classes, 20)}. Or share out all the model's classes, as in [0+1,2+3+4]."
    )


def _within(fine: LabelScheme, coarse: LabelScheme) -> dict[str, str] | None:
    holders = {name: {coarse.class_of_level[level] for level in levels} for name, levels in fine.levels.items()}
    return {name: min(held) for name, held in holders.items()} if all(len(h) == 1 for h in holders.values()) else None
