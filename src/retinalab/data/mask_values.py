"""Which of the values in a user's masks mark the structure: `data.mask_values`, or what all the files show."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from retinalab.data.masks import each_mask
from retinalab.errors import InputError, listing
from retinalab.imaging.mask_levels import TRANSPARENT, Level, MaskFile, MaskLevels, are_class_numbers
from retinalab.questions import Answer, Question
from retinalab.targets.structures import ANATOMY, ANY_LESION, LESIONS, standard_name, structures_of, task_of

# A grey level or palette index, a colour, or all that is not the background.
MaskValue = float | tuple[int, int, int] | Literal["any"]

_EXACTLY = 1e-3
_LARGE = 0.45  # of the frame; a camera's field of view fills 50% to 80% of it
_THIN = 0.6
_OFFERED = 6
_EXAMPLES = {"disc_cup": "disc:[1,2],cup:[2]", "artery_vein": "artery:[1,3],vein:[2,3]"}
_FILE_NAME_PART = re.compile(r"(?!(?:overlay|digest|image|status|reason|vcdr)$)\w[\w-]*", re.IGNORECASE)


class OwnStructures:
    """The structures that a user's masks hold.

    Args:
        values: The values that mark each structure, from `data.mask_values`.
        headings: The heading of the column with each structure's files, from `data.mask_columns`.

    Attributes:
        names: The structures that the user named.
        tasks: The tasks to choose from. The first marks all the named structures.
    """

    def __init__(self, values: Mapping[str, list[MaskValue] | MaskValue], headings: Mapping[str, str]) -> None:
        self.values = {standard_name(k): tuple(v) if isinstance(v, list) else (v,) for k, v in values.items()}
        self.headings = {standard_name(name): heading for name, heading in headings.items()}
        self.names = tuple(self.headings | self.values)
        if len({name.casefold() for name in self.names}) < max(len(values), len(headings), len(self.names)):
            raise InputError(f"Two of these names mean the same structure: {listing({**headings, **values})}.")
        if len(self.names) > 1 and (odd := [name for name in self.names if not _FILE_NAME_PART.fullmatch(name)]):
            raise InputError(f"A structure cannot be called '{odd[0]}'. Use another name, of letters, digits and _.")
        if len(self.names) > 1 and (unclear := [name for name in self.names if self._is_unclear(name)]):
            raise InputError(f"{unclear[0]} shares its files with another structure. Add it to data.mask_values.")
        self.tasks = tuple(dict.fromkeys([task_of(self.names), *self.names]))
        if self.names in ((), (ANY_LESION,)):
            self.tasks = (ANY_LESION, *LESIONS, *ANATOMY, *_EXAMPLES)

    def of(self, task: str) -> tuple[str, ...]:
        """Return the structures that one of the `tasks` marks."""
        return (task,) if task in self.names else structures_of(task)

    def heading(self, structure: str) -> str | None:
        """Return the heading of a structure's own column of files, if it has one."""
        return self.headings.get(structure) or self.headings.get(ANY_LESION if len(self.names) == 1 else "")

    def columns(self, structures: Sequence[str]) -> dict[str, str | None]:
        """Return the columns of files that these structures need, by our names, with any heading that was given."""
        if not set(structures) <= set(self.names) and (example := _EXAMPLES.get(task_of(structures))):
            columns = ",".join(f"{name}:HEADING" for name in structures)
            raise InputError(
                f"Say where each of {listing(structures)} is: by its values in one file, as in "
                f"'data.mask_values={{{example}}}', or by its own files, as in 'data.mask_columns={{{columns}}}'."
            )
        headings = {name: self.heading(name) for name in structures}
        return {f"mask_{name}" if text and len(headings) > 1 else "mask": text for name, text in headings.items()}

    def inventory(self, structure: str, names: pd.Series, root: Path, cache_dir: Path) -> MaskInventory:
        """Return the levels in a structure's files, given the values of all the structures that share them."""
        sharing = [values for name, values in self.values.items() if self.heading(name) == self.heading(structure)]
        return MaskInventory(names, root, [value for values in sharing for value in values], cache_dir)

    def values_of(self, structure: str) -> tuple[MaskValue, ...]:
        """Return the values that mark a structure, if the user gave any."""
        return self.values.get(structure) or self.values.get(ANY_LESION if len(self.names) == 1 else "", ())

    def _is_unclear(self, name: str) -> bool:
        return name not in self.values and list(self.headings.values()).count(self.headings[name]) > 1


@dataclass(frozen=True)
class OwnMasks:
    """The rule for a user's masks.

    Attributes:
        values: The values that mark the structure. With none, all but a file's background does.
        blurred: If some of the files were smoothed or compressed, the levels that they were drawn with.
    """

    values: tuple[MaskValue, ...] = ()
    blurred: tuple[Level, ...] = ()

    def marks(self, path: Path) -> np.ndarray:
        """Return the marked pixels of a mask file, (height, width) bool."""
        file = MaskFile(path)
        if self.blurred and not (are_class_numbers(file.colours) and file.exact):
            colours, places, indices = self.blurred, file.nearest(self.blurred), None
        else:
            colours, places, indices = file.colours, np.arange(len(file.colours)), file.indices
        if not self.values or "any" in self.values:
            return (places != file.background(places))[file.codes]
        named = [
            _is_among(level, None if indices is None else int(indices[n]), self.values)
            for n, level in enumerate(colours)
        ]
        return np.array(named)[places][file.codes]


class MaskInventory:
    """The levels of all a dataset's masks. As text, it lists them with their mean coverage.

    Args:
        names: The mask files below `root`; an empty name is no mask.
        named: All the values in `data.mask_values`, of any structure.
    """

    def __init__(self, names: pd.Series, root: Path, named: Iterable[MaskValue], cache_dir: Path) -> None:
        described = each_mask(lambda path: vars(MaskFile(path).levels()), "levels", names, root, cache_dir)
        self.root, self.masks = root, {name: MaskLevels(**each) for name, each in described.items()}
        self.blurred = not all(mask.exact for mask in self.masks.values())
        self._named = [tuple(np.atleast_1d(value).tolist()) for value in named if value != "any"]
        strongest = [(_distance(m.strongest, m.values[0]), m) for m in self.masks.values() if m.strongest]
        strongest.sort(key=lambda pair: pair[0])
        self._tolerance = 0.15 * strongest[-1][0] if self.blurred and strongest else 0.0
        self.coverage: dict[Level, float] = defaultdict(float)
        self.files = [self._add(mask) for mask in sorted(self.masks.values(), key=lambda mask: mask.fractions[0])]
        self.backgrounds = [level for level, _ in Counter(levels[0] for levels in self.files).most_common()]
        self.pairs = {(levels[0], mark) for levels in self.files for mark in levels[1:]}
        if self.blurred and strongest:
            self._add_thin_marks(strongest[int(0.8 * len(strongest))][1])
        self.marks = sorted({mark for _, mark in self.pairs})

    def __str__(self) -> str:
        return listing((f"{_text(level)} ({part:.2%})" for level, part in Counter(self.coverage).most_common()), 12)

    def rule(self, values: Sequence[MaskValue]) -> OwnMasks:
        """Return the rule that marks these values, or refuse them if the files cannot give them truly."""
        if not self.masks:
            return OwnMasks(tuple(values))
        if not self.marks:
            raise InputError(f"No mask in {self.root} marks anything: they have only {self}. Save masks as PNG.")
        numbers = [value for value in values if value != "any"]
        thickness = [mask.thickness for mask in self.masks.values() if mask.strongest]
        if self.blurred and numbers and max(len(self.marks), len(self._named)) > 1 and np.median(thickness) < _THIN:
            raise InputError(
                f"The masks in {self.root} were smoothed or compressed, and their marks are too thin to tell their "
                "values apart. Save them as PNG, and resize them only by the nearest pixel."
            )
        indices = {index for mask in self.masks.values() for index in mask.indices}
        for value in numbers:
            if value not in indices and not any(_is_among(level, None, [value]) for level in self.coverage):
                raise InputError(f"No mask has the value {_text(value)} of data.mask_values. They have {self}.")
        return OwnMasks(tuple(values), tuple(self._blurred_levels()) if self.blurred else ())

    def doubt(self, task: str) -> Question | None:
        """Return a question unless all files have one value on their background, over a plausible area."""
        if not self.masks:
            return None
        largest, name = max((1 - mask.fractions[0], name) for name, mask in self.masks.items())
        # One tool's 1 is another's 255, as long as no file has both.
        kinds = {(background, (255.0,) if mark == (1.0,) else mark) for background, mark in self.pairs}
        filled = any(max(level) > 0 and level not in dict(kinds) for level in self.backgrounds)  # or is it blank?
        binary = max(map(len, self.files)) < 3 and len(kinds) == len(dict(kinds)) and not filled
        if binary and largest <= _LARGE:
            return None
        reason = f"and {name} covers {largest:.0%} of its frame" if binary else "so they may hold several things"
        every = ",".join(map(_text, self.marks)) if len(self.marks) <= _OFFERED else "any"
        choices = {every: "if so large a mark is meant" if binary else "for all but the background"}
        for level in [*self.marks[:_OFFERED], *self.backgrounds[:1] * binary]:
            choices.setdefault(_text(level), "for that alone")
        answers = [Answer(f"data.mask_values={{{task}:[{levels}]}}", case) for levels, case in choices.items()]
        return Question(f"The masks have {self}, {reason}. Which values mark the {task}?", answers)

    def notes(self, task: str) -> list[str]:
        """Say which value was taken as the structure, unless the background is black."""
        marks, backgrounds = (listing(map(_text, each)) for each in (self.marks, self.backgrounds))
        unusual = any(map(any, self.backgrounds))
        return [f"In the masks, {marks} on a background of {backgrounds} was taken as {task}."] * unusual

    def _add(self, mask: MaskLevels) -> list[Level]:
        """Count a file's levels, and return them as the dataset knows them."""
        # Among blurred files, one that looks exact may only have too few marks to show it.
        rough = self.blurred and not (mask.exact and are_class_numbers(np.concatenate(mask.values)))
        levels: list[Level] = []
        for level, fraction, solid in zip(map(tuple, mask.values), mask.fractions, mask.solid, strict=True):
            if solid or not rough or not levels:
                levels.append(self._known(level) if rough else level)
                self.coverage[levels[-1]] += fraction / len(self.masks)
        return list(dict.fromkeys(levels))

    def _add_thin_marks(self, mask: MaskLevels) -> None:
        """Marks that fill no solid region are a level of their own only if they are stronger than all that do."""
        background, level = self._known(tuple(mask.values[0])), tuple(mask.strongest or ())
        reach = max(_distance(known, background) for known in self.coverage)
        if _distance(level, background) > reach + 2 * self._tolerance:
            self.coverage[level := self._known(level)] += 0
            self.pairs.add((background, level))

    def _known(self, level: Level) -> Level:
        known = sorted((*self._named, *self.coverage), key=lambda other: _distance(other, level))
        return known[0] if known and _distance(known[0], level) <= self._tolerance else level

    def _blurred_levels(self) -> list[Level]:
        """Return the levels without the class numbers of exact files, which a blurred edge could be nearest to."""
        return [
            x for x in self.coverage if x in self.backgrounds or _distance(x, self.backgrounds[0]) > self._tolerance
        ]


def _is_among(level: Iterable[float], index: int | None, values: Iterable[MaskValue]) -> bool:
    return any(value == index or _distance(level, np.atleast_1d(value)) <= _EXACTLY for value in values)


def _distance(first: Iterable[float], second: Iterable[float]) -> float:
    return float(np.abs(np.subtract(list(first), list(second))).max())


def _text(value: MaskValue | Level) -> str:
    """Return a value as it is typed in `data.mask_values`."""
    parts = np.atleast_1d(value)
    if parts[0] == TRANSPARENT:
        return "transparent"
    return f"{parts[0]:g}" if len(parts) == 1 else f"[{','.join(f'{part:g}' for part in parts)}]"
