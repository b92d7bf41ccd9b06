"""One run: check everything, prepare the images, fit each fold, then score the predictions."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pydantic import NonNegativeInt

from retinalab.audit.demographic_baseline import demographic_baseline
from retinalab.data.augment import Augment
from retinalab.data.manifest import TrainingManifest
from retinalab.data.plan import Fold, Plan
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import Split, plan_and_prepare
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.evaluation.operating_point import OperatingPoint, ThresholdConfig, choose_operating_point
from retinalab.evaluation.subgroups import check_subgroups
from retinalab.evaluation.summary import summarise
from retinalab.files import plain, write_json
from retinalab.imaging.bands import ImfFilter
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.inference.backend import EXACT, Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.saved import load_model
from retinalab.methods.base import Method, TrainingFold, Unused
from retinalab.models.kinds import is_built_in
from retinalab.notes import Note
from retinalab.reporting.config import ReportConfig
from retinalab.reporting.model_methods import network_in_words
from retinalab.reporting.results import Results, training_of
from retinalab.reporting.terminal import announce
from retinalab.reporting.wording import sample_size
from retinalab.run_files import read_histories, read_record
from retinalab.settings import settings
from retinalab.training.description import describe, has_patient_ids
from retinalab.training.devices import TrainerFactory
from retinalab.training.distributed import World, spawn
from retinalab.training.earlier_runs import learned_before, starting_weights, without_known_patients
from retinalab.training.fold_scoring import calibrate_and_score, save_operating_point
from retinalab.training.folder import INHERITED, PREDICTIONS, Invocation, RunFolder
from retinalab.training.parallel_folds import FoldLayout, fold_layout
from retinalab.training.processes import can_travel, run_in_processes, start_server, thread_limit
from retinalab.training.report_pictures import ReportPictures
from retinalab.training.results import publish
from retinalab.training.tracking import AnyLogger, RunLogger, Tracker
from retinalab.training.unused import unused_by_recipe, warn_of_unused

log = logging.getLogger(__name__)


@settings
class Experiment:
    """The objects and settings of a training run, as the config describes them."""

    data: RetinaData
    transforms: Transforms
    imf: ImfFilter
    augment: Augment
    split: Split
    method: Method
    trainers: TrainerFactory
    tracker: Tracker
    seed: NonNegativeInt
    same_patient_ids: bool
    cache_dir: Path
    threshold: ThresholdConfig
    report: ReportConfig
    resume: bool
    invocation: Invocation


@dataclass(frozen=True)
class _Run:
    """A run that has passed all checks and has its images in the cache."""

    experiment: Experiment
    folder: RunFolder
    data: PreparedData
    plan: Plan
    pending: list[Fold]
    notes: list[Note]
    backend: Backend
    layout: FoldLayout

    def logger(self, name: str) -> AbstractContextManager[RunLogger]:
        config = self.experiment.invocation.config
        return self.experiment.tracker.open(self.folder.path, self.folder.provenance["group"], name, config)


def train(experiment: Experiment, path: Path) -> Path:
    """Run an experiment in the folder `path`, or go on with it there.

    Returns:
        The run folder. Under torchrun or srun it is that of rank 0, on every rank.
    """
    world = World.join()
    processes = experiment.trainers.processes() if world.size == 1 else 1
    with world.abort_on_lone_error(), ExitStack() as stack:
        with world.share_errors():
            offered = experiment.trainers.backend(world)
        run = world.from_rank_zero(partial(_start, experiment, RunFolder(path), processes * world.size, offered, stack))
        with world.share_errors():
            if not (run.folder.path.exists() and run.experiment.cache_dir.exists()):
                raise InputError("The run folder and cache_dir must be on a disk that all nodes share.")
        if run.pending and processes > 1:
            spawn(processes, partial(_fit_folds, run))
        elif run.pending:
            _fit_folds(run, world)
        with world.share_errors():
            if world.is_global_zero:
                if not run.folder.finished:
                    _finish(run)
                announce(path)
    return run.folder.path


def _start(experiment: Experiment, folder: RunFolder, processes: int, backend: Backend, stack: ExitStack) -> _Run:
    """Refuse whatever can be refused before the folder is written to, and prepare the images."""
    stack.enter_context(folder.lock())
    folder.check_free(experiment.invocation, experiment.resume)
    method, cache_dir = experiment.method, experiment.cache_dir
    recipe = Recipe(experiment.data.geometry, experiment.transforms, experiment.imf)
    samples = experiment.data.sample_table(cache_dir, method.kinds, seed=experiment.seed)
    saved = read_record(plan_file) if (plan_file := folder.path / "plan.json").exists() else None
    method, recipe = method.planned(samples, recipe, backend, saved)
    experiment = replace(experiment, method=(method := method.for_data(samples)))
    experiment.threshold.check(samples.target)
    check_subgroups(samples.given_columns(), experiment.report.subgroups)
    draft = experiment.split.plan(samples)
    labels = samples.target.label_summary(samples.table.label[~samples.sample_ids.duplicated()])
    patients = samples.table.patient.nunique() * has_patient_ids(samples)
    log.info("%s: %s (%s).", samples.info.title, sample_size(len(samples), patients), labels)
    notes, weights, layout = [], [], FoldLayout(1, torch.get_num_threads())
    done = list(filter(folder.has_result, draft.folds))
    if not (folder.finished and len(done) == len(draft.folds)):
        notes, weights = _check(experiment, samples, recipe, processes), starting_weights(method)
        if done and not is_built_in(method.architecture.spec()):
            load_model(folder.of(done[0]))  # refuses a user's network whose code has changed since
        backend = method.backend(_as_before(backend, folder), samples, recipe)
        layout = _layout(experiment, samples, recipe, len(draft.folds), processes, backend)
        at_once = f", {layout.processes} folds at a time" * (layout.processes > 1)
        log.info("Training on %s%s.", backend, at_once)
    known = folder.inherited_manifest() or learned_before(weights)
    data, plan = plan_and_prepare(samples, experiment.split, draft, recipe, cache_dir, experiment.data.loader)
    if known:
        plan = without_known_patients(plan, data, known, experiment.same_patient_ids, method.validates_out_of_fold)
    folder.begin(experiment.invocation, data.samples, plan, backend, weights, method.columns)
    if method.plan:
        write_json(plan_file, method.plan)
    if known:
        known.write(folder.path / INHERITED)
    log.info("Run folder: %s", folder.path)
    if pending := [fold for fold in plan.folds if not folder.has_result(fold)]:
        folder.reopen()
    experiment = replace(experiment, tracker=experiment.tracker.resolved())
    return _Run(experiment, folder, data, plan, pending, notes, backend, layout)


def _as_before(backend: Backend, folder: RunFolder) -> Backend:
    """Keep a run that began in 32 bits on a CPU in them, so that its folds are alike."""
    is_faster_now = folder.began_in_32_bits and backend.device.type == "cpu" and backend.precision != EXACT
    return Backend.on(backend.device, EXACT) if is_faster_now else backend


def _layout(
    experiment: Experiment, samples: SampleTable, recipe: Recipe, folds: int, processes: int, backend: Backend
) -> FoldLayout:
    """Choose how many folds are fitted at a time, and let their processes get ready while the images are prepared."""
    trainers, cost = experiment.trainers, None
    wanted = trainers.fold_processes(processes)
    # A logger of the user's is one object for all folds, which other processes cannot share.
    if wanted is None and folds > 1 and not isinstance(experiment.tracker, AnyLogger) and can_travel(experiment):
        batch_size, epochs = experiment.data.loader.batch_size, trainers.max_epochs
        cost = experiment.method.fold_cost(samples, recipe, batch_size, epochs)
    if (layout := fold_layout(wanted, folds, backend, cost)).processes > 1:
        start_server()
    return layout


def _check(experiment: Experiment, samples: SampleTable, recipe: Recipe, processes: int) -> list[Note]:
    """Refuse the settings that cannot work, and return notes on those that have no effect."""
    method = experiment.method
    experiment.augment.check(recipe.transforms.size, recipe.channels, signed=recipe.imf.band is not None)
    experiment.trainers.check_callbacks(method)
    method.check(samples, recipe)
    unused = [
        *(Unused(group, "this model does not use them") for group in experiment.invocation.unread),
        *method.unused_settings(samples),
        *experiment.trainers.unused_settings(processes),
        *unused_by_recipe(recipe),
    ]
    return warn_of_unused(experiment.invocation.chosen, unused)


def _fit_folds(run: _Run, world: World) -> None:
    """Compute what the folds share, then fit those that are pending, here or in parallel processes."""
    trainers = run.experiment.trainers.placed(run.backend)
    with _memory_advice(run):
        backend = replace(run.backend, device=trainers.backend(world).device)
        data = run.experiment.method.prepare(run.data, run.plan.rows, partial(trainers.new, world), backend)
    if (count := min(run.layout.processes, len(run.pending))) > 1:
        run_in_processes(count, partial(_fit_share, run, data, world, count), run.layout.threads)
    else:
        with thread_limit(run.layout.threads) if run.layout.processes > 1 else nullcontext():
            _fit_share(run, data, world, 1, 0)


def _fit_share(run: _Run, data: PreparedData, world: World, count: int, number: int) -> None:
    """Fit the folds of process `number` among `count`."""
    trainers = run.experiment.trainers.placed(run.backend, number if count > 1 else None)
    for fold in run.pending[number::count]:
        opened = run.logger(f"fold_{fold.number}") if world.is_global_zero else nullcontext(RunLogger())
        with _memory_advice(run), world.share_errors(), opened as logger:
            _fit_fold(run, data, fold, world, trainers, number, logger)


@contextmanager
def _memory_advice(run: _Run) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(
            f"The GPU ran out of memory at data.batch_size={run.data.loader.batch_size}. Halve it and double "
            "trainer.accumulate_grad_batches; for a large network, also try model.checkpointing=true, "
            "model.train_blocks=4 or a smaller transforms.size."
        ) from None


def _fit_fold(
    run: _Run, data: PreparedData, fold: Fold, world: World, trainers: TrainerFactory, number: int, logger: RunLogger
) -> None:
    experiment, started, target = run.experiment, time.perf_counter(), data.samples.target
    rows = fold.learned
    training_fold = TrainingFold(
        data=data.take(rows),
        train=rows.searchsorted(fold.train),
        val=rows.searchsorted(fold.val),
        fixed_validation=fold.fixed_validation,
        index=fold.index,
        augment=experiment.augment,
        seed=int(np.random.default_rng([experiment.seed, fold.number]).integers(2**31)),
        is_global_zero=world.is_global_zero,
        backend=replace(run.backend, device=trainers.backend(world).device),
        progress_line=number,
        checkpoint=run.folder.checkpoint(fold),
        new_trainer=partial(trainers.for_fold, world, run.folder.of(fold), logger.lightning),
        logger=logger.lightning,
    )
    if (fit := experiment.method.fit(training_fold)) is None:
        return
    result = calibrate_and_score(experiment.method, fit, data, fold, experiment.data)
    result.fit.model.profiles, result.fit.model.exact = training_fold.data.profiles(), run.backend.exact
    result.fit.model.unit, result.fit.model.covariates = data.samples.info.unit, data.samples.info.covariates
    if point := _operating_point(run, result.test, result.val):
        result = replace(result, test=point.apply(result.test), val=point.apply(result.val))
    run.folder.write_result(fold, result, target)
    logger.log_result(plain(summarise(result.test, target, result.val)), result.test)
    repeat = f" of repeat {fold.repeat}" if run.plan.folds[-1].repeat else ""
    log.info("Fold %s%s took %.0f s.", fold.title, repeat, time.perf_counter() - started)


def _finish(run: _Run) -> None:
    experiment, folder, folds, data = run.experiment, run.folder, run.plan.folds, run.data
    results = _results(run)
    if results.point:
        save_operating_point(folder.path, results.point)
    folder.write_predictions(results.table, results.validation)
    learned = TrainingManifest.of(data.take(np.unique(np.concatenate([fold.learned for fold in folds]))))
    folder.write_manifest(folds, learned)
    numbers = {(fold.repeat, fold.index): fold.number for fold in folds}
    load = lru_cache(1)(partial(Ensemble.load, folder.path))
    pictures = ReportPictures(data, lambda row: load(numbers[row.repeat, row.fold]), run.backend)
    with run.logger("summary") as logger:
        publish(folder.path, results, experiment.report, data, pictures, logger)


def _results(run: _Run) -> Results:
    """Gather the folds' predictions, at the operating point, with all that is known of them."""
    experiment, folder, plan, samples = run.experiment, run.folder, run.plan, run.data.samples
    table, validation = (folder.gather(plan.folds, name, samples) for name in PREDICTIONS)
    records = {(fold.repeat, fold.index): folder.record(fold) for fold in plan.folds}
    notes = [*samples.notes, *plan.notes, *run.notes]
    notes += [Note("training", text) for record in records.values() for text in record["notes"]]
    config, histories = experiment.invocation.config, read_histories(folder.path)
    out_of_fold = experiment.method.validates_out_of_fold
    description = describe(experiment.method.name, run.data, plan.as_fitted(out_of_fold), folder.provenance)
    description |= {
        "protocol_methods": plan.methods(out_of_fold),
        "demographic_baseline": demographic_baseline(samples, plan.folds, table),
        "training": training_of(plan.table(samples), description["patient_ids"], histories, network_in_words(config)),
    }
    details = {fold: record["details"] for fold, record in records.items()}
    results = Results(
        description, table, samples.target, validation, None, notes, config, folder.provenance, histories, details
    )
    return results.at(_operating_point(run, table, validation))


def _operating_point(run: _Run, table: pd.DataFrame, validation: pd.DataFrame) -> OperatingPoint | None:
    """Choose each fold's threshold. A run that began in format 1 gets none unasked, so that it predicts as before."""
    threshold = run.experiment.threshold
    is_wanted = threshold.is_set or run.folder.provenance["format"] > 1
    return choose_operating_point(threshold, table, validation) if is_wanted else None
