"""Label schemes, which give classes the same names in all datasets that grade the same measure."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class LabelScheme:
    """Classes in order, each covering some levels of one underlying measure.

    Of two classes, the second is the positive one.
    """

    measure: str
    levels: Mapping[str, tuple[int, ...]]
    ordered: bool = True

    @classmethod
    def of(cls, measure: str, *classes: str, ordered: bool = True) -> LabelScheme:
        """Return a scheme with one class per level, counting from level 0."""
        return cls(measure, {name: (level,) for level, name in enumerate(classes)}, ordered)

    @property
    def classes(self) -> list[str]:
        return list(self.levels)

    @property
    def class_of_level(self) -> dict[int, str]:
        return {level: name for name, levels in self.levels.items() for level in levels}


def presence(finding: str) -> LabelScheme:
    """Return the binary scheme for the absence or presence of a finding."""
    return LabelScheme.of(finding, f"no_{finding}", finding)


_ICDR = "diabetic retinopathy on the international five-level scale"
RETINOPATHY = {
    "grade": LabelScheme.of(_ICDR, "no_dr", "mild", "moderate", "severe", "proliferative"),
    "severity": LabelScheme(_ICDR, {"no_dr": (0,), "mild": (1,), "moderate": (2,), "severe_or_worse": (3, 4)}),
    "referable": LabelScheme(_ICDR, {"not_referable": (0, 1), "referable": (2, 3, 4)}),
    "any": LabelScheme(_ICDR, {"no_dr": (0,), "dr": (1, 2, 3, 4)}),
}
EDEMA = LabelScheme.of("risk of macular oedema", "no_exudates", "exudates_far", "exudates_near_macula")
GLAUCOMA = LabelScheme.of("glaucoma", "normal", "glaucoma")
INHERITED = LabelScheme.of(
    "inherited retinal disease", "normal", "best", "choroideremia", "rod_cone", "stargardt", ordered=False
)
