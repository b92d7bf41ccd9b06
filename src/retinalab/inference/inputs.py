"""From what a user names, which is files, folders and tables, to the eyes to look at."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.covariates import Covariates
from retinalab.data.folders import FileTree
from retinalab.data.tables import plain_heading, python_strings
from retinalab.errors import InputError, listing
from retinalab.imaging.reading import FORMAT_NAMES, dicom_tags, is_image_file
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.source import Source
from retinalab.outputs import Outputs

log = logging.getLogger(__name__)
TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx")
_NAMED = 20  # files that are passed over, in a message

Named = str | Path | Source
type Input = Named | pd.DataFrame | Iterable[Named]


@dataclass(frozen=True)
class InputForm:
    """What a model takes.

    Attributes:
        geometry: Which files an eye has, and what they show.
        unit: Whether a sample is an `image` or a `patient`.
        covariates: The clinical columns that it sees.
        uses_images: Whether it sees anything else.
    """

    geometry: Geometry
    unit: str = "image"
    covariates: Covariates = field(default_factory=Covariates)
    uses_images: bool = True


@dataclass(frozen=True)
class Item:
    """One eye to look at.

    Attributes:
        source: Its files and annotations.
        problem: What is known to be wrong before any file is opened.
        patient: The patient's id in its table.
        covariates: The encoded covariates, (k,) with NaN where unknown, if the model takes any.
        table: Which of the inputs is its table, if it has one.
        row: Its row there.
    """

    source: Source
    problem: str = ""
    patient: str = ""
    covariates: np.ndarray | None = None
    table: int | None = None
    row: int | None = None

    @property
    def name(self) -> str:
        """What messages call it."""
        return str(self.source.files[0]) if self.source.files else f"Row {self.row}"


def gather(
    inputs: Iterable[Input],
    form: InputForm | Geometry,
    root: Path | None = None,
    skip: Path | None = None,
    covariates: Mapping[str, object] | None = None,
) -> list[Item]:
    """List the eyes that these files, folders, tables, DataFrames and `Source`s name, in the order given.

    A warning counts and names the files of a folder that are passed over.

    Args:
        inputs: What the user named.
        form: What the model takes; or only its geometry, if it takes single images and nothing else.
        root: The folder of a table's images, by default the table's own.
        skip: The folder for this command's pictures, which is not searched if it lies below an input.
        covariates: The values that hold for every eye, by heading.
    """
    form = form if isinstance(form, InputForm) else InputForm(form)
    flat = [named for given in inputs for named in ([given] if isinstance(given, Named | pd.DataFrame) else given)]
    shared, items = _known_covariates(covariates or {}, form.covariates), list[Item]()
    encoded = cache(lambda: _encoded(shared, form.covariates))
    for number, named in enumerate(flat if flat or form.uses_images else [Source(None)]):
        given = Path(named).expanduser() if isinstance(named, str | Path) else named
        if isinstance(given, Path) and given.is_dir():
            images = _images_below(given, skip)
            items += [Item(as_source(image, form.geometry), covariates=encoded()) for image in images]
        elif isinstance(given, pd.DataFrame) or (isinstance(given, Path) and given.suffix.lower() in TABLE_SUFFIXES):
            from retinalab.inference.input_table import listed_items  # brings in scipy

            with python_strings():
                items += listed_items(given, root, form, shared, number)
        else:
            items.append(Item(as_source(given, form.geometry), covariates=encoded()))
    return items


def as_source(named: Named, geometry: Geometry) -> Source:
    """Return a checked `Source`. A file on its own takes the first role that the model uses."""
    if not isinstance(named, Source):
        return replace(Source(None), **{geometry.used_roles[0].name: Path(named).expanduser()})  # type: ignore[arg-type]
    if named.eye not in (None, "left", "right"):
        raise InputError(f"The eye is 'left' or 'right', not {named.eye!r}.")
    paths: dict[str, Any] = {role.name: Path(path) if path else None for role, path in named.by_role.items()}
    return replace(named, **paths)


def with_dicom_eye(source: Source) -> Source:
    """Take the eye from the laterality of DICOM files, unless it is given."""
    eyes = set() if source.eye else {dicom_tags(file)[1] for file in source.files} - {""}
    if len(eyes) > 1:
        raise InputError(
            f"By their DICOM laterality, {listing(source.files, separator=' and ')} show different eyes. "
            "Correct the pair, or give the eye."
        )
    return replace(source, eye=eyes.pop()) if eyes else source


def _known_covariates(given: Mapping[str, object], covariates: Covariates) -> dict[str, object]:
    """Return the given values under the model's own headings, and refuse any that it has no use for."""
    headings = {plain_heading(heading): heading for heading in covariates.headings}
    if unknown := [name for name in given if plain_heading(name) not in headings]:
        known = f"It takes: {listing(covariates.headings, 20)}." if covariates else "It takes images alone."
        raise InputError(f"This model has no covariate '{unknown[0]}'. {known}")
    return {headings[plain_heading(name)]: value for name, value in given.items()}


def _encoded(given: Mapping[str, object], covariates: Covariates) -> np.ndarray | None:
    """Return the covariates of an image that is in no table."""
    if missing := [heading for heading in covariates.headings if heading not in given]:
        raise InputError(
            f"This model also needs {listing(missing, 20)}. Give a table with those columns, or values as in "
            f"--covariate {shlex.quote(f'{missing[0]}=VALUE')} (in Python, `covariates`). An empty value is imputed."
        )
    return covariates.encode(pd.DataFrame([given], [1], dtype=object), "The given covariates")[0] if given else None


def _images_below(folder: Path, skip: Path | None) -> list[Path]:
    ours = None
    if skip and folder.resolve() in skip.resolve().parents:
        ours = folder / skip.resolve().relative_to(folder.resolve())
    images, passed_over, outputs = [], [], Outputs()
    for path in (folder / name for name in FileTree(folder).paths):
        if not (ours and path.is_relative_to(ours)) and is_image_file(path):
            images.append(path)
        elif not (ours and path.is_relative_to(ours) and outputs.wrote(path)):
            passed_over.append(path.relative_to(folder))
    note = _passed_over(passed_over, folder) if passed_over else ""
    if not images:
        raise InputError(f"{folder} holds no {FORMAT_NAMES} image. {note}".rstrip())
    if note:
        log.warning("%s", note)
    return images


def _passed_over(names: list[Path], folder: Path) -> str:
    kinds = Counter(name.suffix.lower() or "without a suffix" for name in names)
    counts = f" ({listing(f'{count} {kind}' for kind, count in kinds.most_common())})" if len(names) > _NAMED else ""
    return (
        f"Passed over {len(names)} {'file' if len(names) == 1 else 'files'} in {folder}{counts}, as no image of a "
        f"known format or as part of the output folder: {listing(names, _NAMED)}."
    )
