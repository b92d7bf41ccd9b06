"""The standalone audit, which reports as findings the images and folds that would stop a run."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.audit.checks import Audit, audit, class_sizes
from retinalab.audit.files import misfit_annotations, unreadable
from retinalab.audit.finding import Finding, Severity, worst_first
from retinalab.audit.folds import on_both_sides
from retinalab.audit.output import check_free, publish
from retinalab.data.image_stats_cache import ImageStatsCache
from retinalab.data.parallel import refuse_unusable
from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import Split
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.notes import Note
from retinalab.settings import settings

_CHECK = "Check that this is what you intend."
_GIVE_PATIENTS = "Give the patients in a column or with data.patient_pattern. If nobody knows them, say so."


@settings
class Inspection:
    """The settings of `retinalab audit`."""

    data: RetinaData
    split: Split
    cache_dir: Path
    report_images: bool


def inspect(inspection: Inspection, folder: Path) -> None:
    """Audit a dataset, and write the results to `folder`."""
    check_free(folder)
    data, cache_dir = inspection.data, inspection.cache_dir
    samples = data.sample_table(cache_dir, order_matters=False)
    problems = ImageStatsCache(samples, cache_dir).fill()
    if len(problems) == len(samples):
        refuse_unusable(problems.values(), len(samples), "images")
    findings = list(unreadable(samples, problems))
    # Unreadable files stay in the folds, as they will be replaced, but two empty files are not duplicates.
    kept = np.setdiff1d(np.arange(len(samples)), list(problems))
    readable = samples.take(kept)
    copies = np.vstack([readable.exact_copies(), ImageStatsCache(readable, cache_dir).near_duplicates()])
    joined = samples.with_given_patients().join_patients(kept[copies])
    findings += _of_folds(joined, inspection.split)
    readable = joined.take(kept)
    findings += misfit_annotations(readable)
    found = audit(readable, cache_dir, dict(_other_gradings(data, samples)))
    findings += [*found.findings, *_of_notes(samples.notes, samples, "About the data")]
    publish(
        Audit(worst_first(findings), found.strengths), readable, samples.info.title, inspection.report_images, folder
    )


def _of_folds(samples: SampleTable, split: Split) -> Iterator[Finding]:
    outcome = "With split=official, only their images on the tested side are kept."
    yield from on_both_sides(
        samples, [samples.table.split.to_numpy()], "the official split", outcome, Severity.MISLEADS
    )
    outcome = split.if_leaking or "A run refuses these folds."
    severity = Severity.MISLEADS if split.if_leaking else Severity.STOPS
    yield from (leaks := list(on_both_sides(samples, split.given_roles(samples), "your folds", outcome, severity)))
    if leaks and not split.if_leaking:
        return
    try:
        plan = split.plan(samples)
    except InputError as error:
        yield Finding("The folds cannot be made", "A run would be refused.", str(error), Severity.STOPS)
        return
    yield from _of_notes(plan.notes, samples, "About the folds")
    tested = samples.table.iloc[np.concatenate([fold.test for fold in plan.folds])]
    yield from class_sizes(samples.target, tested)


def _of_notes(notes: Iterable[Note], samples: SampleTable, title: str) -> Iterator[Finding]:
    """Yield the remarks of the dataset's reader or of the split. The plain ones make one finding, with this title."""
    left_out, plain = {file for file, _ in samples.left_out}, []
    for note in notes:
        if note.kind == "folds" and note in samples.notes:
            advice = _GIVE_PATIENTS if samples.info.is_own else "Say so beside your results."
            yield Finding("No patient ids", note.text, advice, Severity.MISLEADS, ids=note.ids)
        elif note.ids and set(note.ids) <= left_out:
            advice = "Check in audit.csv that none of them should be used."
            yield Finding("Left out", note.text, advice, Severity.MINOR, ids=note.ids)
        elif note.ids:
            yield Finding(title, note.text, _CHECK, Severity.MINOR, ids=note.ids)
        else:
            plain.append(note.text)
    if plain:
        yield Finding(title, " ".join(plain), _CHECK, Severity.MINOR)


def _other_gradings(data: RetinaData, samples: SampleTable) -> Iterator[tuple[str, pd.Series]]:
    """Yield the name and the labels, by id, of each task of the dataset that grades a different measure."""
    if data.shuffle_labels or samples.info.task not in data.tasks:
        return
    measures = {data.tasks[samples.info.task].measure}
    for task, scheme in data.tasks.items():
        if scheme.measure not in measures:
            measures.add(scheme.measure)
            other = copy(data)
            other.task = task
            with suppress(InputError):  # this copy of the dataset lacks the task's labels
                labels = other.read(other.files()).set_index("id").label
                yield task, labels[labels != ""]
