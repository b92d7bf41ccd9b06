"""Scoring a finished run, or a bundle, on other data, with nothing refitted."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from retinalab.audit.demographic_baseline import baseline_within
from retinalab.data.manifest import TrainingManifest
from retinalab.data.plan import Fold, Plan
from retinalab.data.prepared import LoaderConfig, PreparedData, prepare
from retinalab.data.sample_table import DatasetInfo, SampleTable
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError, listing
from retinalab.evaluation.operating_point import OperatingPoint, ThresholdConfig
from retinalab.evaluation.subgroups import check_subgroups
from retinalab.imaging.appearance import Appearance
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.methods.base import Unused
from retinalab.notes import Note
from retinalab.reporting.config import ReportConfig
from retinalab.reporting.results import Results
from retinalab.reporting.terminal import announce
from retinalab.settings import settings
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.masks import Masks
from retinalab.targets.matching import Match
from retinalab.targets.multilabel import MultiLabel
from retinalab.training.description import describe
from retinalab.training.earlier_runs import OTHER_PEOPLE
from retinalab.training.folder import Invocation, RunFolder
from retinalab.training.label_transfer import for_labels, for_number
from retinalab.training.mask_transfer import for_segmenter
from retinalab.training.origin import Origin
from retinalab.training.report_pictures import ReportPictures
from retinalab.training.results import publish
from retinalab.training.tracking import Tracker
from retinalab.training.transfer import Transfer, for_classifier
from retinalab.training.unused import warn_of_unused

log = logging.getLogger(__name__)
_TRANSFERS = {Classes: for_classifier, MultiLabel: for_labels, Continuous: for_number, Masks: for_segmenter}
_UNUSED = [
    Unused(r"data\.(balanced_sampler|blended_pairs)", "nothing is trained here"),
    Unused(r"data\.covariates", "the model takes those that it was trained with"),
]
_UNCHECKED = "Overlap with the training patients could not be checked, as a bundle has no record of them."


@settings
class Evaluation:
    """The objects and settings of `retinalab evaluate`, as the config describes them."""

    run: Path
    fold: int | None
    data: RetinaData
    part: Literal["all", "train", "val", "test"]  # of the data's official split
    meanings: list[str] | None
    same_patient_ids: bool
    device: str
    precision: str | int
    tracker: Tracker
    cache_dir: Path
    threshold: ThresholdConfig
    report: ReportConfig
    invocation: Invocation


def evaluate(evaluation: Evaluation, path: Path) -> Path:
    """Score a run on a dataset, and write the results to the folder `path`, which is returned."""
    folder, invocation = RunFolder(path), evaluation.invocation
    with folder.lock():
        folder.check_free(invocation, resume=False)
        model = Ensemble.load(evaluation.run, evaluation.fold)
        origin = Origin.read(evaluation.run)
        backend = model.backend(evaluation.device, str(evaluation.precision))
        notes = warn_of_unused(invocation.chosen, _UNUSED)
        transfer = _TRANSFERS[type(model.target)](model, evaluation.data.reader, evaluation.meanings)
        samples = _read(evaluation, transfer)
        recipe, matched = _recipe_for(model, samples.info), transfer.match(samples.scheme)
        point = _operating_point(evaluation, origin, transfer, matched)
        check_subgroups(samples.given_columns(), evaluation.report.subgroups)
        if origin.manifest:
            data, remarks = _unseen(evaluation, _part(evaluation, samples, recipe, backend), origin.manifest)
        else:
            notes.append(_unchecked_overlap(origin, samples.info))
            data, remarks = _part(evaluation, samples, recipe, backend), []
        remarks = transfer.notes(samples.info.task) + transfer.remarks(matched, samples.scheme) + remarks
        remarks += _unlike_training(model, data) + _far_covariates(data.samples)
        if evaluation.meanings:
            meant = zip(samples.scheme.classes, evaluation.meanings, strict=True)
            remarks.append(f"The data's classes were taken as the model's: {listing(map(' as '.join, meant), 20)}.")
        remarks += ["The model was trained on generated images."] * origin.generated
        notes += [note for note in samples.notes if note.kind != "folds"] + [Note("data", text) for text in remarks]
        rows = np.arange(len(data.samples))
        folds = f"the mean of {len(model.folds)} folds" if len(model.folds) > 1 else f"fold {model.folds[0]}"
        protocol = f"trained on {origin.data} ({folds}), nothing refitted"
        plan = Plan([Fold(0, 0, 0, rows[:0], rows[:0], rows)], protocol, [])
        folder.begin(invocation, data.samples, plan, backend)
        log.info("Scoring on %s.", backend)
        table, target = transfer.predict(data, matched, backend)
        table = data.samples.with_given_columns(
            transfer.with_baseline(table, evaluation.run) if origin.manifest else table
        )
        records = (invocation.config, folder.provenance)
        description = describe(origin.model, data, plan, folder.provenance) | {
            "demographic_baseline": baseline_within(table, target),
            "are_probabilities": not isinstance(model.target, Masks) or target.kind == Masks.kind,  # else a ranking
            "training": origin.training,
            "protocol_methods": f"The model ({origin.model}; {folds}) had been trained on {origin.data}, and was "
            "scored with nothing refitted." + f" {_UNCHECKED}" * (not origin.manifest),
        }
        description |= transfer.description(data.samples.info)
        results = Results(description, table, target, None, None, notes, *records).at(point)
        folder.write_predictions(results.table)
        pictures = ReportPictures(data, lambda row: model, backend, matched)
        with evaluation.tracker.open(path, folder.provenance["group"], "summary", invocation.config) as logger:
            publish(path, results, evaluation.report, data, pictures, logger)
    announce(path)
    return path


def _read(evaluation: Evaluation, transfer: Transfer) -> SampleTable:
    """Read the dataset in the form that the model takes."""
    model = transfer.model
    is_by_image = "image" in (evaluation.data.reader.unit, model.form.unit)  # a patient may have one image
    samples = evaluation.data.sample_table(
        evaluation.cache_dir,
        transfer.kind,
        transfer.task,
        transfer.order_matters,
        unit="image" if is_by_image else "patient",
        covariates=model.form.covariates,
        labels=model.classes,
    )
    if samples.info.unit != model.form.unit:
        samples = samples.with_note("The model was trained on patients, and was given one image at a time.")
    return transfer.inputs(samples)


def _operating_point(
    evaluation: Evaluation, origin: Origin, transfer: Transfer, matched: Match
) -> OperatingPoint | None:
    """Return the model's saved operating point, or another if one is asked for or needed."""
    config = evaluation.threshold
    is_asked = config.is_set or "threshold" in evaluation.invocation.chosen
    if origin.manifest:
        # A run of format 1 gets no threshold unasked, so that it predicts as before.
        needs_one = transfer.lacks_threshold(matched) and not origin.is_format_1
        return transfer.operating_point(matched, evaluation.run, config if is_asked or needs_one else None)
    if not is_asked:
        return transfer.operating_point(matched, evaluation.run, None)
    if config.value is None:
        raise InputError(
            "A bundle has no validation predictions to choose another threshold on. Keep its own, or set "
            "threshold.value; `retinalab predict --sensitivity` prints the value for a sensitivity."
        )
    config.check(transfer.model.target if isinstance(transfer.model.target, Masks) else transfer.scored_as(matched))
    several = isinstance(transfer.scored_as(matched), MultiLabel)
    fixed = [config.value] * len(matched.scheme.classes) if several else config.value
    return OperatingPoint.single(config.rule, config.value, fixed)


def _unchecked_overlap(origin: Origin, data: DatasetInfo) -> Note:
    """Return the warning that goes with a bundle's scores, or refuse the public dataset that it learned from."""
    name = origin.data.partition(", task ")[0]
    if not data.is_own and name == data.title.partition(", task ")[0]:
        raise InputError(
            f"This bundle was trained on {name}, and has no record of which images to leave out. Choose other data, or "
            "evaluate the run itself."
        )
    return Note("training", f"{_UNCHECKED} If any of them are in this data, the scores are too good.")


def _recipe_for(model: Ensemble, data: DatasetInfo) -> Recipe:
    """Return the model's own preprocessing, for files of this dataset's kind."""
    recipe = model.recipe
    if not model.form.uses_images:
        return replace(recipe, geometry=data.geometry)
    if bool(recipe.geometry.widefield) != bool(data.geometry.widefield):
        kinds = ("ordinary photographs", "ultra-widefield pairs")
        ours = bool(recipe.geometry.widefield)
        raise InputError(f"The model was trained on {kinds[ours]}, and {data.title} has {kinds[not ours]}.")
    if (ours_is := recipe.geometry.modality) != data.geometry.modality:
        raise InputError(f"The model was trained with data.modality={ours_is}, and this is {data.geometry.modality}.")
    reads_only_disc = recipe.transforms.crop == "disc" or all(each.spec.reads_only_disc for each in model.networks)
    if data.geometry.disc_crops and not (recipe.geometry.disc_crops or reads_only_disc):
        raise InputError(f"The model looks at whole photographs, and {data.title} has only crops of the disc.")
    transforms = replace(recipe.transforms, crop="disc") if recipe.geometry.disc_crops else recipe.transforms
    return Recipe(replace(recipe.geometry, disc_crops=data.geometry.disc_crops), transforms, recipe.imf)


def _part(evaluation: Evaluation, samples: SampleTable, recipe: Recipe, backend: Backend) -> PreparedData:
    """Prepare the chosen part of the data."""
    rows = np.flatnonzero((samples.table.split == evaluation.part) | (evaluation.part == "all"))
    if not len(rows):
        raise InputError(f"{samples.info.title} has no official {evaluation.part} set. Use part=all.")
    batch_size = min(evaluation.data.loader.batch_size, backend.batch_size(recipe.transforms.size))
    data = prepare(samples, recipe, evaluation.cache_dir, rows, LoaderConfig(batch_size)).take(rows)
    counted = data.samples.with_excluded(len(samples) - len(rows), f"are not in the {evaluation.part} set")
    return replace(data, samples=counted)


def _unseen(evaluation: Evaluation, data: PreparedData, known: TrainingManifest) -> tuple[PreparedData, list[str]]:
    """Return the data less the patients that the run learned from, and notes on those."""
    ours, info = TrainingManifest.of(data), data.samples.info
    seen, related = ours.overlap(known, data.patients, evaluation.same_patient_ids)
    others = int(related.sum() - seen.sum())
    hint, notes = OTHER_PEOPLE * bool(others), []
    if related.all():
        raise InputError(f"The run learned from all these images of {info.title}, or from their patients.{hint}")
    if known.has_patients and not ours.has_patients and info.is_own:
        notes.append(
            "The run's images had patient ids and these have none, so other images of its patients may have been "
            "scored. If they can be the same people, name the ids with data.columns.patient or data.patient_pattern."
        )
    if seen.any():
        notes.append(f"{seen.sum()} images that the run learned from were left out.")
    if others:
        notes.append(f"{others} other images of patients that the run learned from were left out.{hint}")
    counted = data.samples.with_excluded(seen.sum(), "are images that the model learned from")
    counted = counted.with_excluded(others, "are of patients that the model learned from")
    return replace(data, samples=counted).take(np.flatnonzero(~related)), notes


def _far_covariates(samples: SampleTable) -> list[str]:
    """Return a note on each covariate for which `predict` would mark some samples. They are scored all the same."""
    values = samples.covariates[samples.first_rows(np.arange(len(samples)))]
    return [
        f"The covariate {name} is far from the values that the model learned from for {len(far)} of {len(values)} "
        f"{samples.info.unit}s. Check that it is in the same unit."
        for name, far in samples.info.covariates.far_from_training(values).items()
    ]


def _unlike_training(model: Ensemble, data: PreparedData) -> list[str]:
    """Return a note if `predict` would mark some of these images. They are scored all the same."""
    differ_by_design = data.samples.info.geometry.disc_crops != model.recipe.geometry.disc_crops
    if differ_by_design or not model.form.uses_images:
        return []
    files = zip(data.samples.files.role, data.image_stats.image_stats()["appearance"], strict=True)
    judged = (model.profiles[role].why_unlike(Appearance(*each)) for role, each in files if role in model.profiles)
    if not (reasons := Counter(filter(None, judged))):
        return []
    usual = reasons.most_common(1)[0][0]
    return [f"{reasons.total()} scored images are unlike those that the model learned from. Most often {usual}."]
