"""Auditing a dataset by itself. Images and folds that would stop a run are findings here."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.audit.checks import Audit, audit
from retinalab.audit.files import misfit_annotations, unreadable
from retinalab.audit.finding import Finding
from retinalab.audit.folds import on_both_sides, small_classes
from retinalab.audit.output import check_free, publish
from retinalab.data.image_stats_cache import ImageStatsCache
from retinalab.data.parallel import refuse_unusable
from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import Split
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.settings import settings


@settings
class Inspection:
    data: RetinaData
    split: Split
    cache_dir: Path
    report_images: bool


def inspect(inspection: Inspection, folder: Path) -> None:
    check_free(folder)
    data, cache_dir = inspection.data, inspection.cache_dir
    samples = _load(data, cache_dir)
    problems = ImageStatsCache(samples, cache_dir).fill()
    if len(problems) == len(samples):
        refuse_unusable(problems.values(), len(samples), "images")
    findings = list(unreadable(samples, problems))
    # The folds are judged as they will be once those files are replaced. That two are empty joins no patients.
    kept = np.setdiff1d(np.arange(len(samples)), list(problems))
    readable = samples.take(kept)
    copies = np.vstack([readable.exact_copies(), ImageStatsCache(readable, cache_dir).near_duplicates()])
    data.samples = samples.with_given_patients().joined(kept[copies])
    findings += _of_folds(data, inspection.split)
    readable = data.samples.take(kept)
    findings += misfit_annotations(readable)
    found = audit(readable, data.geometry, cache_dir, dict(_other_gradings(data)))
    findings += [*found.findings, *map(Finding.of_note, samples.notes)]
    publish(Audit(findings, found.strengths), readable, data.title_with_task, inspection.report_images, folder)


def _load(data: RetinaData, cache_dir: Path) -> SampleTable:
    only_masks = not data.tasks or bool(getattr(data, "mask_values", None))
    data.choose_task(masks=only_masks or (data.task in data.mask_tasks and data.task not in data.tasks))
    return data.load(cache_dir, order_matters=False)


def _of_folds(data: RetinaData, split: Split) -> Iterator[Finding]:
    samples = data.samples
    outcome = "With split=official, only their images on the tested side are kept."
    yield from on_both_sides(samples, [samples.table.split.to_numpy()], "the official split", outcome)
    if leaks := list(on_both_sides(samples, split.given_roles(samples), "your folds", "A run refuses these folds.")):
        yield from leaks
        return
    try:
        plan = data.usable_part(split.plan(samples))
    except InputError as error:
        yield Finding("The folds cannot be made", f"A run would be refused. {error}")
        return
    yield from map(Finding.of_note, plan.notes)
    if not samples.mask_rule:
        tested = samples.table.iloc[np.concatenate([fold.test for fold in plan.folds])]
        yield from small_classes(tested, samples.scheme.classes)


def _other_gradings(data: RetinaData) -> Iterator[tuple[str, pd.Series]]:
    """By id, the labels of whatever else the dataset grades."""
    if data.reads_masks or data.shuffle_labels:
        return
    measures = {data.tasks[data.task].measure}
    for task, scheme in data.tasks.items():
        if scheme.measure not in measures:
            measures.add(scheme.measure)
            other = copy(data)
            other.task = task
            with suppress(InputError):  # this copy of the dataset lacks them
                labels = other.read(other.files()).set_index("id").label
                yield task, labels[labels != ""]
