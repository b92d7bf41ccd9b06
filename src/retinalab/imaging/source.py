"""The files of one sample: a photograph or, for ultra-widefield data, a pair."""

from dataclasses import dataclass
from pathlib import Path

Point = tuple[float, float]  # x and y, in the upright file's pixels


@dataclass(frozen=True)
class Source:
    """The files and annotations of one sample.

    Attributes:
        image: The photograph. Only an ultra-widefield sample may lack it.
        faf: The autofluorescence image of an ultra-widefield sample.
        eye: `left` or `right`.
        disc: The optic disc's centre in `image`; by default it is located.
        faf_disc: The same in `faf`.
    """

    image: Path | None
    faf: Path | None = None
    eye: str | None = None
    disc: Point | None = None
    faf_disc: Point | None = None

    @property
    def by_role(self) -> dict[Role, Path]:
        """The files that the sample has, in the order of `ROLES`."""
        return {role: path for role in ROLES if (path := getattr(self, role.name)) is not None}

    @property
    def files(self) -> list[Path]:
        """The same without their roles."""
        return list(self.by_role.values())


@dataclass(frozen=True)
class Role:
    """One of the image files that a sample can have.

    Attributes:
        name: Its field in `Source`, which is also its column in tables and its command-line option.
        disc: The field of its disc centre.
        modality: What it shows, in words.
        abbreviation: The same, for the audit's cues.
    """

    name: str
    disc: str
    modality: str
    abbreviation: str

    @property
    def disc_columns(self) -> tuple[str, str]:
        """The columns of its disc centre."""
        return f"{self.disc}_x", f"{self.disc}_y"


ROLES = MAIN, PARTNER = Role("image", "disc", "colour", "colour"), Role("faf", "faf_disc", "autofluorescence", "FAF")
