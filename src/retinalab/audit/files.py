"""Files that are of no use as photographs of a retina, and annotations that do not fit them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from retinalab.audit.finding import Finding, shown
from retinalab.data.masks import marks_on
from retinalab.data.parallel import on_all_cores
from retinalab.data.sample_table import SampleTable
from retinalab.errors import InputError
from retinalab.imaging.capture import Photograph
from retinalab.imaging.reading import ImageFile
from retinalab.imaging.recipe import Modality
from retinalab.imaging.retina_check import is_empty


def unreadable(samples: SampleTable, problems: Mapping[int, str]) -> Iterator[Finding]:
    if problems:
        text = f"Images that cannot be read: {len(problems)}. A run is refused until they are replaced or taken out."
        reasons = [problem.removeprefix(f"{samples.root}/") for problem in problems.values()]
        images, faf = shown(samples, problems, remarks=reasons), samples.table.faf.to_numpy()[list(problems)]
        # Of a pair, the file at fault is the one that the reason begins with.
        at_fault = [reason.startswith(f"{Path(name)} ") for reason, name in zip(reasons, faf, strict=True)]
        yield Finding("Unreadable images", text, images.assign(file=np.where(at_fault, faf, images.file)))


def no_retina(samples: SampleTable, image_stats: np.ndarray, modality: Modality) -> Iterator[Finding]:
    """`image_stats` are those of `samples.files`. Other modalities than the fundus can only be found empty."""
    objections = image_stats["objection"].astype(str)
    if (odd := objections != "" if modality == "fundus" else np.array([*map(is_empty, objections)])).any():
        files = samples.files[odd]
        images = shown(samples, files.row, remarks=objections[odd])
        text = f"Images that seem to show no retina: {len(files)}. They are used all the same, so look at them."
        yield Finding("No retina", text, images.assign(file=files.file.to_numpy()))


def misfit_annotations(samples: SampleTable) -> Iterator[Finding]:
    table = samples.table
    rows = np.flatnonzero(table[["disc_x", "faf_disc_x"]].notna().any(axis=1) | (table["mask"] != ""))
    reasons = list(on_all_cores(_misfit, [(samples, row) for row in rows], "Checking annotations"))
    if problems := {row: reason for row, reason in zip(rows.tolist(), reasons, strict=True) if reason}:
        text = f"Disc centres or masks that do not fit their images: {len(problems)}. A run that uses them is refused."
        yield Finding("Annotations that do not fit", text, shown(samples, problems, remarks=problems.values()))


def _misfit(samples: SampleTable, row: int) -> str | None:
    source, mask = samples.sources[row], samples.table["mask"][row]
    try:
        for path, centre in ((source.image or source.faf, source.disc), (source.faf, source.faf_disc)):
            if path and centre:
                Photograph(path).disc(centre)
        if mask and samples.mask_rule:
            marks_on(ImageFile(source.files[0]), samples.root / mask, samples.mask_rule)
    except InputError as error:
        return str(error).removeprefix(f"{samples.root}/")
    return None
