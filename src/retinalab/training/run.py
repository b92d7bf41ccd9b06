"""One run: check everything, prepare the images, fit each fold, then score the predictions."""

import logging
import time
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt
from tqdm import tqdm

from retinalab.audit.checks import audit
from retinalab.data.augment import Augment
from retinalab.data.manifest import TrainingManifest
from retinalab.data.splits import Fold, Plan, Split
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.evaluation.summary import summarise
from retinalab.files import plain
from retinalab.imaging.recipe import Recipe
from retinalab.inference.ensemble import Ensemble
from retinalab.methods.base import FoldJob, Row, Task, Unused
from retinalab.settings import settings
from retinalab.training.description import describe
from retinalab.training.devices import TrainerFactory
from retinalab.training.distributed import Team, in_new_team
from retinalab.training.folder import Invocation, RunFolder
from retinalab.training.report_pictures import ReportPictures
from retinalab.training.results import announce, publish
from retinalab.training.tracking import RunLogger, Tracker
from retinalab.training.unused import unused_by_recipe, unused_notes

log = logging.getLogger(__name__)


@settings
class Experiment:
    data: RetinaData
    recipe: Recipe
    augment: Augment
    split: Split
    task: Task
    trainers: TrainerFactory
    tracker: Tracker
    seed: NonNegativeInt
    cache_dir: Path
    report_images: bool
    resume: bool
    invocation: Invocation


@dataclass(frozen=True)
class Run:
    experiment: Experiment
    folder: RunFolder
    plan: Plan
    pending: list[Fold]
    notes: list[str]  # on the settings


def train(experiment: Experiment, path: Path) -> None:
    team = Team.join()
    processes = experiment.trainers.processes() if team.size == 1 else 1
    with team.failing_as_one(), ExitStack() as stack:
        run = team.from_leader(partial(_start, experiment, RunFolder(path), processes * team.size, stack))
        with team.sharing_errors():
            if not (run.folder.path.exists() and run.experiment.cache_dir.exists()):
                raise InputError("The run folder and cache_dir must be on a disk that all nodes share.")
        if run.pending and processes > 1:
            in_new_team(processes, partial(_fit_folds, run))
        elif run.pending:
            _fit_folds(run, team)
        with team.sharing_errors():
            if team.leads:
                if not run.folder.finished:
                    _finish(run)
                announce(path)


def _start(experiment: Experiment, folder: RunFolder, processes: int, stack: ExitStack) -> Run:
    """Whatever can be refused is refused here, before the folder is written to."""
    stack.enter_context(folder.held())
    folder.check_free(experiment.invocation.config, experiment.resume)
    data = experiment.data
    data.choose_task(experiment.task.needs_masks)
    samples = data.load(experiment.cache_dir)
    plan = data.usable_part(experiment.split.plan(samples))
    counts = samples.table.label.value_counts()
    classes = ", ".join(f"{name} {counts.get(name, 0)}" for name in samples.scheme.classes)
    log.info("%s: %d images of %d patients (%s).", data.title, len(samples), samples.patients.max() + 1, classes)
    notes, weights = [], []
    if not (folder.finished and all(map(folder.has_result, plan.folds))):
        experiment.augment.check(experiment.recipe.transforms.size)
        experiment.task.check(data, experiment.recipe)
        notes, weights = _name_unused_settings(experiment, processes), experiment.task.architecture.weight_files()
    data.prepare_images(experiment.recipe, experiment.cache_dir, plan.rows)
    if data.samples is not samples:  # some patients turned out to be one
        plan = data.usable_part(experiment.split.plan(data.samples))
    folder.begin(experiment.invocation, data.samples.fingerprint, plan.table(data.samples), weights)
    log.info("Run folder: %s", folder.path)
    if pending := [fold for fold in plan.folds if not folder.has_result(fold)]:
        folder.reopen()
    return Run(experiment, folder, plan, pending, notes)


def _name_unused_settings(experiment: Experiment, processes: int) -> list[str]:
    """Warn of the chosen settings that have no effect, and return the warnings as notes."""
    unused = [
        *(Unused(group, "this model does not use them") for group in experiment.invocation.unread),
        *experiment.task.unused_settings(experiment.data),
        *experiment.trainers.unused_settings(processes),
        *unused_by_recipe(experiment.recipe),
    ]
    notes = unused_notes(experiment.invocation.chosen, unused)
    for note in notes:
        log.warning(note)
    return notes


def _fit_folds(run: Run, team: Team) -> None:
    experiment = run.experiment
    try:
        experiment.task.prepare(experiment.data, run.plan.rows, partial(experiment.trainers.new, team))
        for fold in run.pending:
            tracked = _channel(run, f"fold_{fold.number}") if team.leads else nullcontext(RunLogger())
            with team.sharing_errors(), tracked as channel:
                _fit_fold(run, fold, team, channel)
    except torch.OutOfMemoryError:
        raise InputError(
            f"The GPU ran out of memory at data.batch_size={experiment.data.batch_size}. Halve it and double "
            "trainer.accumulate_grad_batches; for a large network, also try model.checkpointing=true, "
            "model.train_blocks=4 or a smaller transforms.size."
        ) from None


def _fit_fold(run: Run, fold: Fold, team: Team, channel: RunLogger) -> None:
    experiment, started = run.experiment, time.perf_counter()
    title = f"Fold {fold.index}" + (f" of repeat {fold.repeat}" if run.plan.folds[-1].repeat else "")
    bar = tqdm(
        desc=title,
        total=experiment.trainers.arguments["max_epochs"],
        unit="epoch",
        leave=False,
        delay=1e-3,
        disable=None if team.leads else True,
    )

    def on_row(row: Row) -> None:
        channel.log(row)
        if "epoch" in row:
            bar.set_postfix({name: f"{row[name]:.3f}" for name in ("train_loss", "val_loss") if name in row}, False)
            bar.update(row["epoch"] - bar.n)

    job = FoldJob(
        data=experiment.data,
        fold=fold,
        augment=experiment.augment,
        seed=int(np.random.default_rng([experiment.seed, fold.number]).integers(2**31)),
        leads=team.leads,
        checkpoint=run.folder.checkpoint(fold),
        new_trainer=partial(experiment.trainers.new, team),
        log=on_row,
    )
    with bar:
        result = experiment.task.run_fold(job)
    if result is not None:
        scheme = experiment.data.samples.scheme
        test, val = (table.assign(repeat=fold.repeat, fold=fold.index) for table in (result.test, result.val))
        result = replace(result, test=test, val=val)
        result.model.profiles = experiment.data.profiles(np.union1d(fold.train, fold.val))
        run.folder.write_result(fold, result, scheme)
        channel.result(plain(summarise(result.test, scheme.ordered, result.val, resamples=0)), result.test)
        log.info("%s took %.0f s.", title, time.perf_counter() - started)


def _finish(run: Run) -> None:
    experiment, folder, folds = run.experiment, run.folder, run.plan.folds
    data, task = experiment.data, experiment.task
    table, validation = folder.gather(folds, "predictions.csv"), folder.gather(folds, "val_predictions.csv")
    records = [folder.record(fold) for fold in folds]
    notes = [*data.samples.notes, *run.plan.notes, *run.notes]
    notes += [note for record in records for note in record["notes"]]
    metrics = plain(
        describe(task.name, data, experiment.recipe, run.plan.description, notes, folder.origin)
        | summarise(table, data.samples.scheme.ordered, validation)
    )
    for scores, record in zip(metrics["folds"], records, strict=True):
        scores["details"] = record["details"]
    learned = np.unique(np.concatenate([rows for fold in folds for rows in (fold.train, fold.val)]))
    folder.write_seen(folds, TrainingManifest.of(data, learned))
    numbers = {(fold.repeat, fold.index): fold.number for fold in folds}
    load = lru_cache(1)(partial(Ensemble.load, folder.path))
    examples = (
        ReportPictures(data, lambda row: load(numbers[row.repeat, row.fold])) if experiment.report_images else None
    )
    found = audit(data.samples, data.geometry, experiment.cache_dir)
    with _channel(run, "summary") as channel:
        publish(folder.path, metrics, table, folder.histories(folds), found, examples, channel)


def _channel(run: Run, name: str) -> Any:
    return run.experiment.tracker.channel(
        run.folder.path, run.folder.origin["group"], name, run.experiment.invocation.config
    )
