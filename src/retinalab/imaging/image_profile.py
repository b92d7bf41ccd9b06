"""A summary of a model's training images, used to flag out-of-distribution inputs.

It detects another modality or framing. It does not detect another camera or population: use `retinalab evaluate`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retinalab.imaging.appearance import Appearance
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.retina_check import is_empty


class _Check(NamedTuple):
    margin: float  # by which an image may exceed the training images' range
    if_below: str
    if_above: str


_COLOUR = {"colour": _Check(0.5, "it is grey, as infrared, angiography and OCT are", "it is in colour")}
_FUNDUS = _COLOUR | {
    "elongation": _Check(
        0.35, "its field is less elongated", "its field is elongated, as with two eyes in one picture"
    ),
    "rounded": _Check(0.5, "it has no round field of view, as in a crop or a screenshot", "it shows a whole field"),
    "coverage": _Check(0.2, "the eye fills little of the picture", "the eye fills more of the picture"),
    "gaps": _Check(0.06, "it has fewer dark areas", "its field has black areas, as between two eyes or in a viewer"),
    "clutter": _Check(0.025, "it has no print round the eye", "it has print or controls round the eye"),
    "saturation": _Check(1.9, "it has far less colour", "it has far more colour"),
    "pseudocolour": _Check(0.25, "it is in true colour", "it has the green of a pseudocolour image"),
}
_SCANS = _COLOUR | {
    "round_field": _Check(0.5, "it has no round field of view", "it has the round field of a fundus camera"),
    "layering": _Check(0.15, "it has no horizontal layers", "it has horizontal layers"),
    "brightness": _Check(70, "it is far darker", "it is far brighter"),
}
_CHECKS = _FUNDUS | _SCANS
_TRIM_FRACTION = 0.005  # of the images at each end, so that a stray file does not widen a range
_SLACK_FRACTION = 0.2  # of a range, at each end: where the training images vary, so will new ones


@dataclass(frozen=True)
class ImageProfile:
    """Summary statistics of training images, from which no image can be recovered.

    Attributes:
        ranges: The lowest and highest usual value of some fields of `Appearance`.
        waived: The fixed rules of `why_no_retina` that training images also failed; `any` stands for all of them.
    """

    ranges: dict[str, list[float]]
    waived: list[str]

    @classmethod
    def of(cls, appearances: np.ndarray, objections: Sequence[str], geometry: Geometry) -> ImageProfile:
        """Summarise training images.

        Args:
            appearances: (images, fields), each image's `Appearance`.
            objections: For each image the result of `why_no_retina`, or an empty string.
            geometry: What the dataset's files show, which decides the measurements that apply.
        """
        shown = np.array([not is_empty(objection) for objection in objections])
        shown |= not shown.any()
        # Lids and lashes make the outline of an ultra-widefield image vary too much to judge by.
        checks = _COLOUR if geometry.widefield else _FUNDUS if geometry.modality == "fundus" else _SCANS
        ends = np.quantile(appearances[shown], [_TRIM_FRACTION, 1 - _TRIM_FRACTION], axis=0).astype(float).round(2)
        ranges = {name: ends[:, Appearance._fields.index(name)].tolist() for name in checks}
        counts = Counter(objection for objection in objections if objection and not is_empty(objection))
        if geometry.modality != "fundus" or counts.total() > 0.2 * shown.sum():
            return cls(ranges, ["any"])
        return cls(ranges, sorted(rule for rule, count in counts.items() if count >= max(0.01 * shown.sum(), 2)))

    @classmethod
    def together(cls, profiles: Sequence[ImageProfile]) -> ImageProfile:
        """Merge the profiles of several folds into one that accepts what any of them accepts."""
        ends = {name: np.array([profile.ranges[name] for profile in profiles]) for name in profiles[0].ranges}
        ranges = {name: [float(values.min()), float(values.max())] for name, values in ends.items()}
        return cls(ranges, sorted({rule for profile in profiles for rule in profile.waived}))

    def waives(self, objection: str) -> bool:
        """Return whether this model ignores a result of `why_no_retina`. An empty image is never accepted."""
        return not is_empty(objection) and bool({objection, "any"} & set(self.waived))

    def why_unlike(self, found: Appearance) -> str | None:
        """Return a clause such as "it is in colour", or None if the image is like the training images."""
        for name, (low, high) in self.ranges.items():
            check, value = _CHECKS[name], getattr(found, name)
            slack = check.margin + _SLACK_FRACTION * (high - low)
            if not low - slack <= value <= high + slack:
                return check.if_below if value < low else check.if_above
        return None
