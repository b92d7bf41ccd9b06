"""What the values in a user's masks mean.

Tools save a mask as 0 and 255, as 0 and 1, on white, in colours, with transparency or as a JPEG. So each file is
first reduced to its levels: the few values that its regions have, without the values that blurred edges add.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from retinalab.data.masks import each_mask
from retinalab.errors import InputError, listing
from retinalab.imaging.reading import mask_pixels
from retinalab.questions import Answer, Question

MaskValue = float | tuple[int, int, int]  # a grey level or palette index, or a colour
Level = tuple[float, ...]  # one grey level, or red, green and blue

_TRANSPARENT = -255.0  # stands for every channel of a transparent pixel, and is far from all colours
_MOST_LEVELS = 16  # a file with more distinct values has blurred edges or noise
_NOISE = 12  # grey levels by which compression moves a flat region
_LARGE = 0.45  # of the frame; a camera's field of view fills 50% to 80% of it


@dataclass(frozen=True)
class Levels:
    """The levels of one mask file.

    Attributes:
        values: Each level's value. The first is the background, which has most of the frame's edge.
        indices: Each level's index in a palette of colours, or else None.
        fractions: How much of the frame each level covers.
        tolerance: How far the values may be from those that were drawn.
    """

    values: Sequence[Level]
    indices: Sequence[int | None]
    fractions: Sequence[float]
    tolerance: float

    def among(self, wanted: Iterable[MaskValue]) -> np.ndarray:
        """Return whether each level is one of the wanted values."""
        return np.array(
            [
                any(value == index or _distance(level, np.atleast_1d(value)) <= self.tolerance for value in wanted)
                for level, index in zip(self.values, self.indices, strict=True)
            ]
        )


@dataclass(frozen=True)
class OwnMasks:
    """Marks the given values or, without any, all that is not a file's background."""

    values: tuple[MaskValue, ...] | None = None

    def marks(self, path: Path) -> np.ndarray:
        """Return the marked pixels of a mask file, (height, width) bool."""
        levels, places = read_levels(path)
        return levels.among(self.values)[places] if self.values else places > 0


def read_levels(path: Path) -> tuple[Levels, np.ndarray]:
    """Return a mask's levels, and each pixel's place among them as (height, width) integers."""
    mask = mask_pixels(path)
    pixels = mask.values * np.uint8(255) if mask.values.dtype == bool else np.nan_to_num(mask.values)
    codes, colours, indices = _distinct(pixels, mask.palette, mask.alpha)
    counts = np.bincount(codes.ravel(), minlength=len(colours))
    exact = not mask.lossy and len(colours) <= _MOST_LEVELS and not _has_smooth_edges(codes, colours, counts)
    tolerance = 1e-3 if exact else _NOISE * (1 if mask.lossy else np.ptp(colours) / 255 / 4)
    chosen = list(range(len(colours))) if exact else _flat_regions(codes, colours, counts, tolerance)
    nearest = np.stack([np.square(colours - colours[level]).sum(axis=1) for level in chosen]).argmin(axis=0)
    edge = nearest[np.concatenate([codes[0], codes[-1], codes[:, 0], codes[:, -1]])]
    order = np.argsort(-np.bincount(edge, minlength=len(chosen)), kind="stable")
    nearest, chosen = np.argsort(order)[nearest].astype(np.uint8), [chosen[place] for place in order]
    levels = Levels(
        [_level(colours[level], tolerance) for level in chosen],
        [None if indices is None else int(indices[level]) for level in chosen],
        (np.bincount(nearest, counts) / codes.size).tolist(),
        float(tolerance),
    )
    return levels, nearest[codes]


def check_own_masks(
    names: pd.Series, root: Path, task: str, values: Sequence[MaskValue] | None, cache_dir: Path
) -> Question | str | None:
    """Check that all the masks of a dataset can be read in one way.

    Args:
        names: The mask files below `root`; an empty name is no mask.
        task: The name of the structure that they mark.
        values: What `data.mask_values` gives for it, if anything.

    Returns:
        A question if the marked values are unclear, a note if they are clear but unusual, or else None.
    """
    described = each_mask(lambda path: vars(read_levels(path)[0]), "levels", names, root, cache_dir)
    masks = [Levels(**each) for each in described.values()]
    if not masks:
        return None
    found = _Inventory(masks)
    if values:
        if absent := [value for value in values if not any(mask.among([value]).any() for mask in masks)]:
            raise InputError(f"No mask has the value {_text(absent[0])} of data.mask_values. They have {found}.")
        return None
    if not found.marks:
        raise InputError(f"No mask in {root} marks anything: they have only {found}. Save masks as PNG.")
    largest, name = max((1 - mask.fractions[0], name) for name, mask in zip(described, masks, strict=True))
    if found.is_binary and largest <= _LARGE:
        ordinary = all(not any(background) for background in found.backgrounds)
        marks, backgrounds = (listing(map(_text, each)) for each in (found.marks, found.backgrounds))
        return None if ordinary else f"In the masks, {marks} on a background of {backgrounds} was taken as {task}."
    doubt = f"and {name} covers {largest:.0%} of its frame" if found.is_binary else "so they may hold several things"
    choices = {tuple(found.marks): "if so large a mark is meant" if found.is_binary else "for all but the background"}
    for level in [*found.marks[:6], *found.backgrounds[:1] * found.is_binary]:
        choices.setdefault((level,), "for that alone")
    return Question(
        f"The masks have {found}, {doubt}. Which values mark the {task}?",
        [
            Answer(f"data.mask_values={{{task}:[{','.join(map(_text, levels))}]}}", case)
            for levels, case in choices.items()
        ],
    )


class _Inventory:
    """The levels of all masks together. As text, it lists them with their mean coverage."""

    def __init__(self, masks: Sequence[Levels]) -> None:
        self.coverage: Counter[Level] = Counter()
        pairs: set[tuple[Level, Level]] = set()
        backgrounds: Counter[Level] = Counter()
        for mask in sorted(masks, key=lambda mask: (mask.tolerance, -sum(mask.fractions[1:]))):
            levels = [self._known(tuple(level), mask.tolerance) for level in mask.values]
            self.coverage.update({level: part / len(masks) for level, part in zip(levels, mask.fractions, strict=True)})
            backgrounds[levels[0]] += 1
            pairs |= {(levels[0], level) for level in levels[1:]}
        self.backgrounds = [level for level, _ in backgrounds.most_common()]
        self.marks = sorted({mark for _, mark in pairs})
        # One tool's 1 is another's 255, as long as no file has both.
        kinds = {(background, (255.0,) if mark == (1.0,) else mark) for background, mark in pairs}
        filled = any(max(level) > 0 and level not in dict(kinds) for level in self.backgrounds)  # blank, or all marked?
        self.is_binary = all(len(mask.values) < 3 for mask in masks) and len(kinds) == len(dict(kinds)) and not filled

    def __str__(self) -> str:
        return listing((f"{_text(level)} ({part:.2%})" for level, part in self.coverage.most_common()), 12)

    def _known(self, level: Level, tolerance: float) -> Level:
        close = (known for known in list(self.coverage)[:64] if _distance(known, level) <= tolerance)
        return next(close, level)


def _distinct(
    pixels: np.ndarray, palette: np.ndarray | None, alpha: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return each pixel's code, each code's colour as (codes, 3), and its index if a palette gives it a hue."""
    packed = pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32) if pixels.ndim == 3 else pixels
    codes, stored = pd.factorize(packed.ravel())
    if pixels.ndim == 3:
        colours = stored[:, None] >> np.array([16, 8, 0]) & 255
    elif palette is not None and len(np.unique(palette[stored], axis=0)) == len(stored):
        colours = palette[stored]
    else:
        colours = np.repeat(stored[:, None], 3, axis=1)
    # The indices of a grey palette differ from file to file, while those of a coloured one are usually the classes.
    indices = stored if palette is not None and np.ptp(colours, axis=1).any() else None
    if alpha is not None and (hidden := alpha.ravel() <= alpha.max() // 2).any():
        codes, used = pd.factorize(np.where(hidden, len(stored), codes))
        colours = np.vstack([colours, [_TRANSPARENT] * 3])[used]
        indices = None if indices is None else np.r_[indices, -1][used]
    return codes.reshape(pixels.shape[:2]), colours.astype(np.float32), indices


def _has_smooth_edges(codes: np.ndarray, colours: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether some grey level occurs only between a brighter and a darker region."""
    if len(colours) < 3 or np.ptp(colours) < 64 or np.ptp(colours, axis=1).any() or colours.min() < 0:
        return False
    grey, around = colours[:, 0][codes], np.ones((3, 3), np.uint8)
    on_slope = (cv2.erode(grey, around) < grey) & (grey < cv2.dilate(grey, around))
    return bool((np.bincount(codes[on_slope], minlength=len(colours)) > 0.9 * counts).any())


def _flat_regions(codes: np.ndarray, colours: np.ndarray, counts: np.ndarray, tolerance: float) -> list[int]:
    """Return a code for each region of one colour in a file with noise or blurred edges."""
    spread = cv2.morphologyEx(colours[codes], cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)).max(axis=2)
    flat = np.bincount(codes[spread <= tolerance], minlength=len(colours))
    chosen = [int(counts.argmax())]
    apart = np.abs(colours - colours[chosen[0]]).max(axis=1)
    while len(chosen) < _MOST_LEVELS and (left := flat * (apart > 3 * tolerance)).max() > 2:
        chosen.append(int(left.argmax()))
        apart = np.minimum(apart, np.abs(colours - colours[chosen[-1]]).max(axis=1))
    if len(chosen) == 1 and apart.max() > 3 * tolerance:  # its marks are too thin to have a flat middle
        strong = np.flatnonzero(apart > 0.75 * apart.max())
        chosen.append(int(strong[np.argsort(apart[strong])[len(strong) // 2]]))
    return chosen


def _level(colour: np.ndarray, tolerance: float) -> Level:
    values = colour[1:2] if np.ptp(colour) <= tolerance else colour
    return tuple(round(float(value), 4) for value in values)


def _distance(first: Sequence[float] | np.ndarray, second: Sequence[float] | np.ndarray) -> float:
    return float(np.abs(np.subtract(first, second)).max())


def _text(value: MaskValue | Level) -> str:
    """Return a value as it is typed in `data.mask_values`."""
    parts = np.atleast_1d(value)
    if parts[0] == _TRANSPARENT:
        return "transparent"
    return f"{parts[0]:g}" if len(parts) == 1 else f"[{','.join(f'{part:g}' for part in parts)}]"
