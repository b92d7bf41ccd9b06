"""The settings under `report`, and the names of a report's files."""

from dataclasses import field
from typing import Annotated, Literal

from pydantic import BeforeValidator

from retinalab.settings import settings

PAGE, METHODS, FOLDERS = "report.html", "methods.md", ("figures", "tables")
_as_list = BeforeValidator(lambda value: [] if value is None else value if isinstance(value, list | tuple) else [value])


@settings
class ReportConfig:
    """What a report holds.

    Attributes:
        images: Whether the page shows patients' images and ids.
        subgroups: The dataset's own columns by whose values the scores are broken down.
        formats: The formats of the files in `figures`.
    """

    images: bool = True
    subgroups: Annotated[list[str], _as_list] = field(default_factory=list)
    formats: Annotated[list[Literal["svg", "pdf", "eps", "png", "tiff"]], _as_list] = field(
        default_factory=lambda: ["svg", "png"]
    )
