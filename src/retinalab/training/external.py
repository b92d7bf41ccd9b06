"""Scoring a finished run on other data, with nothing refitted."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from retinalab.audit.checks import audit
from retinalab.data.manifest import TrainingManifest
from retinalab.data.sample_table import BY_IMAGE
from retinalab.data.splits import Fold, Plan
from retinalab.data.tables import write_table
from retinalab.datasets.base import RetinaData
from retinalab.datasets.own_data import OwnData
from retinalab.errors import InputError, listing
from retinalab.evaluation.predictions import prediction_table
from retinalab.evaluation.summary import summarise
from retinalab.files import plain
from retinalab.imaging.appearance import Appearance
from retinalab.imaging.recipe import Recipe
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.scoring import outputs
from retinalab.methods.base import Unused
from retinalab.methods.segmenting import lesion_logits, marked_areas, pixel_counts
from retinalab.run_files import read_record
from retinalab.settings import settings
from retinalab.targets.label_scheme import EDEMA, LabelScheme, presence
from retinalab.targets.matching import Match, match
from retinalab.targets.pixel_metrics import pixel_table
from retinalab.training.description import describe
from retinalab.training.folder import SEEN, Invocation, RunFolder, read_seen
from retinalab.training.report_pictures import ReportPictures
from retinalab.training.results import announce, publish
from retinalab.training.tracking import Tracker
from retinalab.training.unused import unused_notes

log = logging.getLogger(__name__)
_UNUSED = Unused(r"data\.(balanced_sampler|blended_pairs)", "nothing is trained here")
_BATCH_PIXELS = 32 * 320**2  # the data's batch size knows nothing of the model, whose input may be large


@settings
class Evaluation:
    run: Path
    fold: int | None
    data: RetinaData
    part: Literal["all", "train", "val", "test"]  # of the data's official split
    meanings: list[str] | None
    same_patient_ids: bool
    tracker: Tracker
    cache_dir: Path
    report_images: bool
    invocation: Invocation


def evaluate(evaluation: Evaluation, path: Path) -> None:
    data, folder = evaluation.data, RunFolder(path)
    with folder.held():
        folder.check_free(evaluation.invocation.config, resume=False)
        model = Ensemble.load(evaluation.run, evaluation.fold)
        if not RunFolder(evaluation.run).finished:
            raise InputError(f"{evaluation.run} is unfinished. Finish it with `retinalab resume` first.")
        trained = read_record(evaluation.run / "metrics.json", "model", "data", "generated")
        known = read_seen(evaluation.run / SEEN)
        notes = unused_notes(evaluation.invocation.chosen, [_UNUSED])
        for note in notes:
            log.warning(note)
        notes += _choose_task(model, data, evaluation.meanings)
        samples = data.load(evaluation.cache_dir, order_matters=evaluation.meanings is not None)
        recipe = _recipe_for(model.recipe, data)
        matched = None if data.reads_masks else _match(model, samples.scheme, evaluation.meanings)
        rows = _unseen_rows(evaluation, recipe, known, notes)
        samples, nobody = data.samples, rows[:0]
        notes += [note for note in samples.notes if note != BY_IMAGE]  # there are no folds here
        notes += _unlike_training(model, data, rows)
        if matched and evaluation.meanings:
            meant = zip(samples.scheme.classes, evaluation.meanings, strict=True)
            notes.append(f"The data's classes were taken as the model's: {listing(map(' as '.join, meant), 20)}.")
        plan = Plan([Fold(0, 0, 0, nobody, nobody, rows)], "", [])
        folder.begin(evaluation.invocation, samples.fingerprint, plan.table(samples))
        table = _predictions(model, data, rows, matched)
        write_table(path / "predictions.csv", table)
        if trained["generated"]:
            notes.append("The model was trained on generated images.")
        folds = f"the mean of {len(model.folds)} folds" if len(model.folds) > 1 else f"fold {model.folds[0]}"
        protocol = f"trained on {trained['data']} ({folds}), nothing refitted"
        metrics = describe(trained["model"], data, recipe, protocol, notes, folder.origin)
        metrics = plain(metrics | summarise(table, matched.scheme.ordered if matched else True))
        found = audit(samples.take(rows), data.geometry, evaluation.cache_dir)
        examples = ReportPictures(data, lambda row: model, matched) if evaluation.report_images else None
        with evaluation.tracker.channel(
            path, folder.origin["group"], "summary", evaluation.invocation.config
        ) as channel:
            publish(path, metrics, table, [], found, examples, channel)
    announce(path)


def _recipe_for(recipe: Recipe, data: RetinaData) -> Recipe:
    """The model's own preparation, on files of this dataset's kind."""
    if bool(recipe.geometry.widefield) != bool(data.geometry.widefield):
        kinds = ("ordinary photographs", "ultra-widefield pairs")
        ours = bool(recipe.geometry.widefield)
        raise InputError(f"The model was trained on {kinds[ours]}, and {data.title} has {kinds[not ours]}.")
    if (ours_is := recipe.geometry.modality) != data.geometry.modality:
        raise InputError(f"The model was trained with data.modality={ours_is}, and this is {data.geometry.modality}.")
    if data.geometry.disc_crops and not (recipe.geometry.disc_crops or recipe.transforms.crop == "disc"):
        raise InputError(f"The model looks at whole photographs, and {data.title} has only crops of the disc.")
    transforms = replace(recipe.transforms, crop="disc") if recipe.geometry.disc_crops else recipe.transforms
    return Recipe(replace(recipe.geometry, disc_crops=data.geometry.disc_crops), transforms, recipe.imf)


def _choose_task(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> list[str]:
    """Where the user names no task, take the one that tests the model most fully. Returns notes."""
    if not model.segments:
        data.choose_task(masks=False, preferred=_finest_match(model.scheme, data))
        return []
    lesion = model.scheme.measure
    if data.task in ("", lesion) and lesion in data.mask_tasks and meanings is None:
        data.choose_task(masks=True, preferred=lesion)
        return []
    stand_ins = [task for task in (lesion, "edema", "referable") if task in data.tasks]
    if meanings is None and (lesion != "exudates" or not stand_ins or data.task not in ("", *stand_ins)):
        raise InputError(
            f"The model marks {lesion}, and {data.title} has no masks of them or grades that imply them"
            f"{f' in data.task={data.task}' if data.task else ''}. To score whole images against its classes, say "
            f"what each means with meanings=[{','.join(model.scheme.classes)},...]."
        )
    data.choose_task(masks=False, preferred=next(iter(stand_ins), None))
    truth = {"edema": "an oedema grade above 0", "referable": "referable retinopathy"}.get(data.task, "the label")
    return [
        f"Whole images are scored, and the truth is {truth}. An image is positive when over {model.least_area:.3%} "
        "of its field is marked, as chosen in training. The p_ columns rank that area and are no probabilities."
    ]


def _finest_match(scheme: LabelScheme, data: RetinaData) -> str | None:
    sizes = {}
    for task, theirs in data.tasks.items():
        with suppress(InputError):
            sizes[task] = len(match(scheme, theirs).scheme.classes)
    return max(sizes, key=sizes.__getitem__, default=None)


def _match(model: Ensemble, scheme: LabelScheme, meanings: list[str] | None) -> Match:
    if model.segments and meanings is None:
        absent, present = presence("exudates").classes
        meanings = [absent, present, present] if scheme == EDEMA else [absent, present]
    return match(model.scheme, scheme, meanings)


def _unseen_rows(evaluation: Evaluation, recipe: Recipe, known: TrainingManifest, notes: list[str]) -> np.ndarray:
    data, samples = evaluation.data, evaluation.data.samples
    rows = np.flatnonzero((samples.table.split == evaluation.part) | (evaluation.part == "all"))
    if not len(rows):
        raise InputError(f"{data.title} has no official {evaluation.part} set. Use part=all.")
    data.prepare_images(recipe, evaluation.cache_dir, rows)
    ours = TrainingManifest.of(data, rows)
    seen, patients = ours.images_among(known), data.samples.patients[rows]
    related = np.isin(patients, patients[seen | (ours.patients_among(known) & evaluation.same_patient_ids)])
    others = int(related.sum() - seen.sum())
    hint = " If equal patient ids mean different people here, add same_patient_ids=false." * bool(others)
    if related.all():
        raise InputError(f"The run learned from all these images of {data.title}, or from their patients.{hint}")
    if known.has_patients and not ours.has_patients and isinstance(data, OwnData):
        notes.append(
            "The run's images had patient ids and these have none, so other images of its patients may have been "
            "scored. If they can be the same people, name the ids with data.columns.patient or data.patient_pattern."
        )
    if seen.any():
        notes.append(f"{seen.sum()} images that the run learned from were left out.")
    if others:
        notes.append(f"{others} other images of patients that the run learned from were left out.{hint}")
    return rows[~related]


def _unlike_training(model: Ensemble, data: RetinaData, rows: np.ndarray) -> list[str]:
    """Return a note if `predict` would mark some of these images. They are scored all the same."""
    if data.geometry.disc_crops != model.recipe.geometry.disc_crops:  # then they differ by design
        return []
    files, appearances = data.samples.files, data.images.survey.image_stats()["appearance"]
    scored = files[files.row.isin(rows) & files.column.isin(list(model.profiles))]
    judged = (model.profiles[column].why_unlike(Appearance(*appearances[n])) for n, column in scored.column.items())
    if not (reasons := Counter(filter(None, judged))):
        return []
    usual = reasons.most_common(1)[0][0]
    return [f"{reasons.total()} scored images are unlike those that the model learned from. Most often {usual}."]


def _predictions(model: Ensemble, data: RetinaData, rows: np.ndarray, matched: Match | None) -> pd.DataFrame:
    device, samples = "cuda" if torch.cuda.is_available() else "cpu", data.samples.table.iloc[rows]
    if matched is None:
        return pixel_table(samples, pixel_counts(lesion_logits(model.mean_logits(), data, rows, device), data.masks))
    if model.segments:
        areas = marked_areas(lesion_logits(model.mean_logits(), data, rows, device))
        share = areas / (areas + max(model.least_area, 1e-9))
        probabilities = np.column_stack([1 - share, share])
    else:
        data.batch_size = min(data.batch_size, max(_BATCH_PIXELS // model.recipe.transforms.size**2, 1))
        batches = tqdm(data.in_order(rows), "Scoring", leave=False, unit="batch", disable=None)
        probabilities = outputs(model, (batch.images for batch in batches), device)
    samples = samples.assign(label=samples.label.map(matched.of_data))
    return prediction_table(samples, matched.pooled(probabilities), matched.scheme.classes)
