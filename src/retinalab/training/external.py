"""Scoring a finished run on other data, with nothing refitted."""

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
from retinalab.evaluation.operating_point import ThresholdConfig
from retinalab.evaluation.subgroups import check_subgroups
from retinalab.imaging.appearance import Appearance
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import BUNDLE, Ensemble
from retinalab.methods.base import Unused
from retinalab.notes import Note
from retinalab.reporting.config import ReportConfig
from retinalab.reporting.results import Results
from retinalab.reporting.terminal import announce
from retinalab.run_files import read_metrics
from retinalab.settings import settings
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.masks import Masks
from retinalab.targets.multilabel import MultiLabel
from retinalab.training.description import describe
from retinalab.training.earlier_runs import OTHER_PEOPLE
from retinalab.training.folder import MANIFEST, Invocation, RunFolder, read_manifest
from retinalab.training.label_transfer import for_labels, for_number
from retinalab.training.mask_transfer import for_segmenter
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
        if (evaluation.run / BUNDLE).exists():
            raise InputError(
                f"{evaluation.run} is a bundle, which has no record of its training images, so they cannot be left "
                "out. Evaluate the run itself, or score the output of `retinalab predict` with `retinalab report`."
            )
        if not RunFolder(evaluation.run).finished:
            raise InputError(f"{evaluation.run} is unfinished. Finish it with `retinalab resume` first.")
        backend = model.backend(evaluation.device, str(evaluation.precision))
        trained, known = read_metrics(evaluation.run), read_manifest(evaluation.run / MANIFEST)
        notes = warn_of_unused(invocation.chosen, _UNUSED)
        transfer = _TRANSFERS[type(model.target)](model, evaluation.data.reader, evaluation.meanings)
        samples = _read(evaluation, transfer)
        recipe, matched = _recipe_for(model, samples.info), transfer.match(samples.scheme)
        is_asked = evaluation.threshold.is_set or "threshold" in invocation.chosen
        # A run of format 1 gets no threshold unasked, so that it predicts as before.
        needs_one = transfer.lacks_threshold(matched) and RunFolder(evaluation.run).provenance["format"] > 1
        rule = evaluation.threshold if is_asked or needs_one else None
        point = transfer.operating_point(matched, evaluation.run, rule)
        check_subgroups(samples.given_columns(), evaluation.report.subgroups)
        data, remarks = _unseen_part(evaluation, samples, recipe, known, backend)
        remarks = transfer.notes(samples.info.task) + transfer.remarks(matched, samples.scheme) + remarks
        remarks += _unlike_training(model, data)
        if evaluation.meanings:
            meant = zip(samples.scheme.classes, evaluation.meanings, strict=True)
            remarks.append(f"The data's classes were taken as the model's: {listing(map(' as '.join, meant), 20)}.")
        remarks += ["The model was trained on generated images."] * trained["generated"]
        notes += [note for note in samples.notes if note.kind != "folds"] + [Note("data", text) for text in remarks]
        rows = np.arange(len(data.samples))
        folds = f"the mean of {len(model.folds)} folds" if len(model.folds) > 1 else f"fold {model.folds[0]}"
        protocol = f"trained on {trained['data']} ({folds}), nothing refitted"
        plan = Plan([Fold(0, 0, 0, rows[:0], rows[:0], rows)], protocol, [])
        folder.begin(invocation, data.samples, plan, backend)
        log.info("Scoring on %s.", backend)
        table, target = transfer.predict(data, matched, backend)
        table = data.samples.with_given_columns(transfer.with_baseline(table, evaluation.run))
        records = (invocation.config, folder.provenance)
        description = describe(trained["model"], data, plan, folder.provenance) | {
            "demographic_baseline": baseline_within(table, target),
            "are_probabilities": not isinstance(model.target, Masks) or target.kind == Masks.kind,  # else a ranking
            "training": trained.get("training"),
            "protocol_methods": f"The model ({trained['model']}; {folds}) had been trained on {trained['data']}, and "
            "was scored with nothing refitted.",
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


def _unseen_part(
    evaluation: Evaluation, samples: SampleTable, recipe: Recipe, known: TrainingManifest, backend: Backend
) -> tuple[PreparedData, list[str]]:
    """Prepare the chosen part, less the patients that the run learned from. Also return notes on those."""
    rows, title = (
        np.flatnonzero((samples.table.split == evaluation.part) | (evaluation.part == "all")),
        samples.info.title,
    )
    if not len(rows):
        raise InputError(f"{title} has no official {evaluation.part} set. Use part=all.")
    batch_size = min(evaluation.data.loader.batch_size, backend.batch_size(recipe.transforms.size))
    data = prepare(samples, recipe, evaluation.cache_dir, rows, LoaderConfig(batch_size)).take(rows)
    ours = TrainingManifest.of(data)
    seen, related = ours.overlap(known, data.patients, evaluation.same_patient_ids)
    others = int(related.sum() - seen.sum())
    hint, notes = OTHER_PEOPLE * bool(others), []
    if related.all():
        raise InputError(f"The run learned from all these images of {title}, or from their patients.{hint}")
    if known.has_patients and not ours.has_patients and samples.info.is_own:
        notes.append(
            "The run's images had patient ids and these have none, so other images of its patients may have been "
            "scored. If they can be the same people, name the ids with data.columns.patient or data.patient_pattern."
        )
    if seen.any():
        notes.append(f"{seen.sum()} images that the run learned from were left out.")
    if others:
        notes.append(f"{others} other images of patients that the run learned from were left out.{hint}")
    counted = data.samples.with_excluded(len(samples) - len(rows), f"are not in the {evaluation.part} set")
    counted = counted.with_excluded(seen.sum(), "are images that the model learned from")
    counted = counted.with_excluded(others, "are of patients that the model learned from")
    return replace(data, samples=counted).take(np.flatnonzero(~related)), notes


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
