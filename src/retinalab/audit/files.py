"""Checks for unreadable files, images that show no retina, and annotations that do not fit their images."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from retinalab.audit.finding import Finding, Severity, shown
from retinalab.data.masks import marks_on, mask_files
from retinalab.data.parallel import on_all_cores
from retinalab.data.sample_table import SampleTable
from retinalab.data.standard_columns import POINT_COLUMNS, mask_columns
from retinalab.errors import InputError
from retinalab.imaging.capture import Photograph
from retinalab.imaging.reading import ImageFile
from retinalab.imaging.retina_check import is_empty
from retinalab.imaging.source import ROLES


def unreadable(samples: SampleTable, problems: Mapping[int, str]) -> Iterator[Finding]:
    """Yield a finding for the rows that cannot be read, given the reason for each."""
    if problems:
        text = f"Images that cannot be read: {len(problems)}. A run is refused."
        advice = "Export or copy these files again, or take them out of the folder and the table."
        reasons = [problem.removeprefix(f"{samples.root}/") for problem in problems.values()]
        images, files = shown(samples, problems, remarks=reasons), samples.files.groupby("row").file
        # A sample may have two files. The error message begins with the name of the unreadable one.
        at_fault = [
            max(files.get_group(row), key=lambda name: reason.startswith(f"{Path(name)} "))
            for row, reason in zip(problems, reasons, strict=True)
        ]
        yield Finding("Unreadable images", text, advice, Severity.STOPS, images.assign(file=at_fault))


def no_retina(samples: SampleTable, image_stats: np.ndarray) -> Iterator[Finding]:
    """Yield a finding for files that show no retina or, in other modalities, nothing at all."""
    objections, modality = image_stats["objection"].astype(str), samples.info.geometry.modality
    if (odd := objections != "" if modality == "fundus" else np.array([*map(is_empty, objections)])).any():
        files = samples.files[odd]
        images = shown(samples, files.row, remarks=objections[odd])
        text = f"Images that seem to show no retina: {len(files)}. They are used all the same."
        advice = "Look at them, and take out those that cannot be graded."
        if modality == "fundus" and odd.mean() > 0.5:
            advice = "If they are not fundus photographs, set data.modality=oct or data.modality=other."
        yield Finding("No retina", text, advice, Severity.MISLEADS, images.assign(file=files.file.to_numpy()))


def misfit_annotations(samples: SampleTable) -> Iterator[Finding]:
    """Yield a finding for disc centres and masks that do not fit their images."""
    table = samples.table
    rows = np.flatnonzero(table[POINT_COLUMNS].notna().any(axis=1) | (table[mask_columns(table)] != "").any(axis=1))
    reasons = list(on_all_cores(_misfit, [(samples, row) for row in rows], "Checking annotations"))
    if problems := {row: reason for row, reason in zip(rows.tolist(), reasons, strict=True) if reason}:
        text = f"Disc centres or masks that do not fit their images: {len(problems)}. A run that uses them is refused."
        advice = "Check that each belongs to its image, and was made at that image's shape and size."
        images = shown(samples, problems, remarks=problems.values())
        yield Finding("Annotations that do not fit", text, advice, Severity.STOPS, images)


def _misfit(samples: SampleTable, row: int) -> str | None:
    source = samples.sources[row]
    try:
        for role in ROLES:
            if centre := getattr(source, role.disc):
                Photograph(source.by_role.get(role, source.files[0])).disc(centre)
        for path, rule in mask_files(samples, row):
            if path:
                marks_on(ImageFile(source.files[0]), path, rule)
    except InputError as error:
        return str(error).removeprefix(f"{samples.root}/")
    return None
