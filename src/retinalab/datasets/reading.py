"""The steps from the rows that a dataset lists to its sample table, for each kind of target.

They run on the copy that `RetinaData.sample_table` makes, and may add to its questions and notes.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from retinalab.data import table_steps
from retinalab.data.covariate_choice import checked_covariates, choose_covariates, covariate_notes
from retinalab.data.covariates import Covariates
from retinalab.data.folders import FileTree
from retinalab.data.label_parsing import one_spelling
from retinalab.data.labels import relabelled
from retinalab.data.masks import mask_column, mask_labels, with_own_masks
from retinalab.data.measurements import number_text
from retinalab.data.patient_labels import label_text, patient_labels
from retinalab.data.sample_table import DatasetInfo, SampleTable
from retinalab.data.selection import rows_where
from retinalab.data.standard_columns import standard_columns
from retinalab.data.tables import python_strings
from retinalab.errors import InputError
from retinalab.notes import Note
from retinalab.questions import Unclear
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.masks import Masks
from retinalab.targets.multilabel import MultiLabel

if TYPE_CHECKING:
    from retinalab.datasets.base import RetinaData


def read_samples(reader: RetinaData, cache_dir: Path, covariates: Covariates | None, seed: int) -> SampleTable:
    """Read a dataset whose kind, task and unit are chosen. The arguments are those of `RetinaData.sample_table`."""
    try:
        with python_strings():
            _refuse_idle_settings(reader)
            samples = READERS[reader.kind](reader, reader.files(), cache_dir)
            if covariates is None:
                covariates = choose_covariates(samples, reader.covariates, reader.cells)
            else:
                covariates = checked_covariates(samples, covariates, reader.cells)
    except InputError as error:
        if questions := reader.questions + reader.cells.questions():
            raise Unclear(questions, str(error)) from error
        raise
    if questions := reader.questions + reader.cells.questions():
        raise Unclear(questions)
    samples = table_steps.subsample(samples.with_covariates(covariates), reader.limit)
    samples = replace(samples, notes=(*samples.notes, *(Note("data", text) for text in covariate_notes(samples))))
    samples = table_steps.add_digests(samples, cache_dir)
    return table_steps.shuffle_labels(samples, seed) if reader.shuffle_labels else samples


def _refuse_idle_settings(reader: RetinaData) -> None:
    if reader.patient_label and reader.unit != "patient":
        raise InputError("data.patient_label is for data.unit=patient. Add that, or leave it out.")
    if reader.loader.blended_pairs and (reader.kind in (MultiLabel, Continuous) or reader.unit == "patient"):
        raise InputError("data.blended_pairs blends two images of one class, so it needs classes and data.unit=image.")


def _of_classes(reader: RetinaData, files: FileTree, cache_dir: Path) -> SampleTable:
    rows, dropped = _select(reader, reader.read(files), relabel=True)
    labels, scheme = reader.label_scheme(rows)
    return _samples(reader, rows.assign(label=labels), dropped, Classes(scheme), files)


def _of_findings(reader: RetinaData, files: FileTree, cache_dir: Path) -> SampleTable:
    rows, dropped = _select(reader, reader.read(files), relabel=False)
    findings, declared = reader.findings(rows), reader.targets.get(reader.task)
    is_declared = declared is not None and list(findings) == declared.scheme.classes and not reader.relabel
    target = declared if declared and is_declared else MultiLabel.named(*findings)
    return _samples(reader, rows.assign(label=label_text(target, findings)), dropped, target, files)


def _of_numbers(reader: RetinaData, files: FileTree, cache_dir: Path) -> SampleTable:
    rows, dropped = _select(reader, reader.read(files), relabel=True)
    values = reader.numbers(rows)
    target = reader.targets.get(reader.task) or Continuous.named(str(values.name))
    return _samples(reader, rows.assign(label=values.map(number_text)), dropped, target, files)


def _of_masks(reader: RetinaData, files: FileTree, cache_dir: Path) -> SampleTable:
    if reader.relabel:
        raise InputError("data.relabel is for image labels. For masks, use data.mask_values.")
    if reader.shuffle_labels:
        raise InputError("data.shuffle_labels is for image labels, not masks. Leave it false.")
    if reader.unit == "patient" or reader.covariates:
        setting = "data.covariates" if reader.covariates else "data.unit=patient"
        raise InputError(f"{setting} is for image labels: a segmenter marks each image by itself. Leave it out.")
    target = Masks.of(reader.structures)
    rows, dropped = _select(reader, with_own_masks(reader.read_masks(files), target.structures), relabel=False)
    rules = {name: reader.mask_rule(name, mask_column(rows, name), cache_dir) for name in target.structures}
    # Files cannot be read until the questions about their values are answered.
    labels = mask_labels(rows, target, {} if reader.questions else rules, files.root, cache_dir)
    samples = _samples(reader, rows.assign(label=labels), dropped, target, files)
    return replace(samples, mask_rules=rules, info=replace(samples.info, title=f"{reader.title}, task {reader.task}"))


def _select(reader: RetinaData, rows: pd.DataFrame, relabel: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Apply `data.where`, and `data.relabel` where it names whole cells.

    Returns:
        The rows kept, and the others with a reason in `left_out`.
    """
    rows = rows if rows.index.is_unique else rows.reset_index(drop=True)
    reader.cells.check_headings([heading for heading in reader.given_columns(rows) if heading])
    reasons = pd.Series("", rows.index)
    if reader.where:
        kept = rows_where(_all_columns(reader, rows), reader.where, reader.cells.decimal)
        reasons[~kept] = "do not meet the inclusion criteria (data.where)"
    if relabel and reader.relabel:
        labels = relabelled(rows.label.fillna(""), reader.relabel, reader.known_classes(rows))
        reasons[labels.isna() & (reasons == "")] = "are labelled " + one_spelling(rows.label.fillna(""))
        rows = rows.assign(label=labels.fillna("").rename(rows.label.name))
    if (reasons != "").all():
        raise InputError("data.relabel leaves no image. Keep at least two classes.")
    rows = rows.assign(left_out=reasons)
    return reader.clean(rows[reasons == ""]), rows[reasons != ""]


def _own_columns(reader: RetinaData, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the dataset's own columns, with `data.unknown_values` blanked in those that name no file or patient."""
    given = reader.given_columns(rows)
    if not reader.cells.unknown_values:
        return given
    kept = {heading for name, heading in reader.used_headings.items() if not name.startswith("label")}
    return pd.concat(
        [column if name in kept else reader.cells.blanked(column) for name, column in given.items()], axis=1
    )


def _all_columns(reader: RetinaData, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([_own_columns(reader, rows), rows[standard_columns(rows)]], axis=1)


def _samples(
    reader: RetinaData, rows: pd.DataFrame, dropped: pd.DataFrame, target: Target, files: FileTree
) -> SampleTable:
    given = _own_columns(reader, rows)
    rows = table_steps.add_likely_patients(rows, _all_columns(reader, rows))
    if reader.unit == "patient":
        rows = patient_labels(rows, target, reader.patient_label, reader.questions, reader.notes)
    samples = table_steps.check_samples(pd.concat([rows, dropped]), target, files, reader.skip_missing)
    kept = rows[rows.left_out == ""]
    if reader.unit == "patient":
        samples = samples.with_columns(image_label=samples.table.id.map(kept.set_index("id").image_label))
    has_several = len(reader.tasks) + len(reader.targets) > 1
    giveaways = (heading for task in (reader.task, "*") for heading in reader.label_columns.get(task, ()))
    info = DatasetInfo(
        title=f"{reader.title}, task {reader.task}" if has_several else reader.title,
        task=reader.task,
        geometry=reader.geometry,
        generated=reader.generated,
        id_namespace=reader.id_namespace,
        is_own=reader.is_own,
        standard_columns=(*reader.used_headings.values(), *giveaways),
        unit=reader.unit or "image",
    )
    notes = (*(Note("data", text) for text in reader.notes), *samples.notes)
    return replace(samples, info=info, given=table_steps.index_by_id(given, kept.id), notes=notes)


READERS: dict[type[Target], Callable[[RetinaData, FileTree, Path], SampleTable]] = {
    Classes: _of_classes,
    MultiLabel: _of_findings,
    Continuous: _of_numbers,
    Masks: _of_masks,
}
