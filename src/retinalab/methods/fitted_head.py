"""Fixed features, computed once and cached for all folds and runs, under a head that is fitted in the fold."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from pytorch_lightning import LightningModule
from sklearn.model_selection import ParameterGrid
from tqdm import tqdm

from retinalab.data.batches import Batch
from retinalab.data.cache_folders import cache_folder
from retinalab.data.loaders import ordered_loader
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import SampleTable
from retinalab.data.store import Store, megabytes, reserve
from retinalab.data.tables import numbers
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import EXACT, Backend
from retinalab.inference.saved import check_savable, check_steps_savable
from retinalab.inference.scoring import apply, outputs
from retinalab.methods.base import Fit, Method, NewTrainer, TrainingFold, Unused
from retinalab.methods.head_choice import Candidate, HeadInputs, first_near_best, out_of_fold, transformed
from retinalab.models.features.layers import SideBySide
from retinalab.models.fitted import FeatureSet
from retinalab.models.heads.any_target import ANY_LABELS, Head, fit_head, kinds_of
from retinalab.models.heads.classical import EstimatorHead, OrdinalHead
from retinalab.models.heads.reduction import Reduction
from retinalab.models.kinds import is_built_in
from retinalab.models.network import Architecture, FrozenNetwork, Model
from retinalab.settings import checked
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous

log = logging.getLogger(__name__)
MAX_FEATURE_BYTES = 4 * 10**9  # a fold's features are held in memory, a few times over
_REHEARSED = 300  # samples of noise


class FeatureModule(LightningModule):
    """Writes a frozen network's features of each batch to the cache, in `Trainer.predict`."""

    def __init__(self, network: FrozenNetwork, store: Store, keys: list[str], bar: tqdm, backend: Backend) -> None:
        super().__init__()
        self.network, self.store, self.keys, self.bar, self.backend = network, store, keys, bar, backend

    def predict_step(self, batch: Batch, batch_idx: int) -> None:
        found = self.backend.run(self.network, batch.images).numpy()
        for row, features in zip(batch.rows.tolist(), found, strict=True):
            self.store.write(self.keys[row], features)
        self.bar.update(len(batch.rows) * self.trainer.world_size)


class FittedHead(Method):
    """Fits a head to fixed features. Inner folds stand in for the validation set, so that too is trained on.

    Args:
        name: The name in reports.
        features: The frozen network or transform.
        reduction: The scaling and dimensionality reduction before the head.
        head: Makes a `Head` or a scikit-learn estimator. Where one of its keywords is a list, the first value that
            scores about as well as the best on the inner folds is used.
        covariate_weight: The covariates' total variance over that of the reduced features. A list is searched too.
        inner_folds: The number of inner folds.
        calibrate: Whether to calibrate the probabilities on the out-of-fold predictions.
    """

    kind = Classes
    validates_out_of_fold = sees_covariates = True

    @checked
    def __init__(
        self,
        *,
        name: str,
        features: Architecture,
        reduction: Reduction,
        head: partial,
        covariate_weight: PositiveFloat | Annotated[list[PositiveFloat], Field(min_length=1)] = 1.0,
        inner_folds: Annotated[int, Field(ge=2)] = 5,
        calibrate: bool = True,
    ) -> None:
        self.name, self.architecture, self.reduction = name, features, reduction
        self.inner_folds, self.calibrate = inner_folds, calibrate
        self.covariate_weights = covariate_weight if isinstance(covariate_weight, list) else [covariate_weight]
        self.choices = list(ParameterGrid({k: v for k, v in head.keywords.items() if isinstance(v, list) and v}))
        self.heads = [_as_head(head, choice) for choice in self.choices]
        self.columns = sorted({name for each in self.heads for name in getattr(each, "columns", ())})
        self._built: dict[str, tuple[FrozenNetwork, np.ndarray]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_built": {}}  # another process reads the weights itself, which may be gigabytes

    @property
    def kinds(self) -> tuple[type[Target], ...]:
        return ANY_LABELS  # so that `check` can say what the head lacks

    def supports(self, target: Target) -> bool:
        return super().supports(target) and not self._objection(target)

    def for_data(self, samples: SampleTable) -> Self:
        method = super().for_data(samples)
        if method.kind is Continuous:
            method.name = self.name.replace("Logistic regression", "Ridge regression")
        return method

    def check(self, samples: SampleTable, recipe: Recipe) -> None:
        if objection := self._objection(samples.target, samples.info.title):
            raise InputError(objection)
        if not (self.architecture.uses_images or samples.info.covariates):
            raise InputError("This model sees only clinical columns. Name them, as in 'data.covariates=[age,sex]'.")
        network, weights = self._network(recipe)
        if (needed := 4 * len(weights) * len(samples)) > MAX_FEATURE_BYTES:
            raise InputError(
                f"{len(samples)} images of {len(weights)} features take {megabytes(needed)}, above the limit "
                f"of {megabytes(MAX_FEATURE_BYTES)}. Lower transforms.size or data.limit, or use features=backbone."
            )
        if not is_built_in(network.spec):
            check_savable(Model(network, []), samples.target)
        columns = self._columns(samples)
        if heads := [head for head in self.heads if _is_users_own(head)]:
            self._rehearse(heads, samples, self._inputs(recipe), columns)

    def backend(self, offered: Backend, samples: SampleTable, recipe: Recipe) -> Backend:
        return offered.suited_to(self._network(recipe)[0])

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        yield from super().unused_settings(samples)
        yield Unused(r"features\.[\w.]*\.(dropout|drop_path)", "the network is frozen")
        if not (samples.info.covariates and self.architecture.uses_images):
            yield Unused(r"model\.covariate_weight", "the model does not see both images and covariates")
        if self.kind is Continuous:
            yield Unused(r"model\.head\.balanced", "a number has no classes")
        if all(np.isnan(values).all() for values in self._columns(samples).values()):
            yield Unused(r"model\.head\.cup_weight", "this data has no cup-to-disc ratios")

    def prepare(self, data: PreparedData, rows: np.ndarray, new_trainer: NewTrainer, backend: Backend) -> PreparedData:
        images, (network, weights) = data.images, self._network(data.images.recipe)
        folder = cache_folder(
            images.cache_dir, "features", (*_cache_key(network, images.store), backend.precision, backend.exact)
        )
        store = Store(folder, (len(weights),), "float32")
        trainer = new_trainer(precision=EXACT, sync_batchnorm=False, limit_predict_batches=None, fast_dev_run=False)
        if todo := trainer.strategy.broadcast([row for row in rows if not store.has(images.keys[row])]):
            reserve({store: len(todo)})
            log.info("Computing the features of %d images.", len(todo))
            bar = tqdm(None, "Features", len(todo), leave=False, disable=None if trainer.is_global_zero else True)
            with bar:
                loader = ordered_loader(data, np.array(todo), trainer, by_image=True)
                module = FeatureModule(network, store, images.keys, bar, backend)
                trainer.predict(module, loader, return_predictions=False)
            trainer.strategy.barrier()
        return replace(data, features=store)

    def fit(self, fold: TrainingFold) -> Fit | None:
        if not fold.is_global_zero:
            return None
        data, samples, recipe = fold.data, fold.data.samples, fold.data.images.recipe
        rows, inputs, candidates = np.arange(len(samples)), self._inputs(recipe), self._candidates(samples)
        first, features = samples.first_rows(rows), sample_features(data, rows)
        columns = {name: values[first] for name, values in self._columns(samples).items()}
        examples = FeatureSet(features, samples.labels[first], data.patients[first], samples.target.outputs, columns)
        inner = fold.inner_folds(self.inner_folds)
        held_out = out_of_fold(inputs, candidates, examples, inner, fold.seed)
        best = first_near_best(samples.target, examples.labels[inner.any(axis=0)], held_out)
        head, choice, weight = candidates[best]
        step = inputs.fit(examples, fold.seed, [weight])[weight]
        fit = fit_head(head, reduced := transformed(examples, step), fold.seed)
        for iteration, row in enumerate(fit.history):
            fold.logger.log_metrics(row, iteration)
        details = {"features": reduced.features.shape[1], **choice, **fit.details}
        model = Model(self._network(recipe)[0], [step, fit.module])
        return Fit(model, fit.history, details, out_of_fold=held_out[best])

    def logits(self, fit: Fit, data: PreparedData, rows: np.ndarray) -> np.ndarray:
        return apply(fit.model.steps, sample_features(data, rows))

    def _network(self, recipe: Recipe) -> tuple[FrozenNetwork, np.ndarray]:
        """Return the frozen network, which is built only once, and a weight for each of its features."""
        if repr(recipe) not in self._built:
            torch.manual_seed(0)  # whatever it does not load is the same in every process and run
            network = FrozenNetwork(self.architecture, recipe)
            self._built[repr(recipe)] = network, _feature_weights(network)
        return self._built[repr(recipe)]

    def _columns(self, samples: SampleTable) -> dict[str, np.ndarray]:
        given = samples.given_columns().reindex(columns=self.columns).astype(object).fillna("").astype(str)
        given = given.set_axis(samples.table.id)
        return {name: numbers(given[name], samples.root).to_numpy(float) for name in given}

    def _inputs(self, recipe: Recipe) -> HeadInputs:
        return HeadInputs(self.reduction, self._network(recipe)[1], getattr(self.heads[0], "draws_features", False))

    def _candidates(self, samples: SampleTable) -> list[Candidate]:
        pairs = list(zip(self.heads, self.choices, strict=True))
        if not (samples.info.covariates and self.architecture.uses_images):
            return [Candidate(head, choice) for head, choice in pairs]
        return [
            Candidate(head, choice | {"covariate_weight": weight}, weight)
            for weight in self.covariate_weights
            for head, choice in pairs
        ]

    def _objection(self, target: Target, title: str = "this data") -> str:
        """Return why the head cannot learn a target, or an empty text."""
        head = self.heads[0]
        if not isinstance(target, kinds_of(head)):
            other = "a regressor" if isinstance(target, Continuous) else "a classifier"
            advice = f"{other} as its head" if isinstance(head, EstimatorHead) else "model=probe features=layers"
            return f"{self.name} cannot learn {target.needs}. Use {advice}."
        if isinstance(head, OrdinalHead) and not (target.scheme.ordered or target.outputs == 2):
            return (
                f"This model needs grades, and the classes of {title} have no order. Use model=probe "
                "features=layers or, for your own data, list the classes in order with data.classes=[...]."
            )
        return ""

    def _rehearse(
        self, heads: list[Head], samples: SampleTable, inputs: HeadInputs, columns: dict[str, np.ndarray]
    ) -> None:
        """Fit a user's heads to noise, and refuse one if that fails or if the result cannot be saved."""
        rows, distinct = np.arange(min(len(samples), _REHEARSED)), np.unique(np.nan_to_num(samples.labels), axis=0)
        width = len(inputs.weights) + samples.covariates.shape[1]
        noise = np.random.default_rng(0).random((len(rows), width), np.float32)
        columns = {name: values[rows] for name, values in columns.items()}
        examples = FeatureSet(noise, distinct[rows % len(distinct)], rows, samples.target.outputs, columns)
        reduced = transformed(examples, inputs.fit(examples, 0, [1.0])[1.0])
        for head in heads:
            try:
                module = fit_head(head, reduced, 0).module
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{self.name} cannot be fitted to the features, or cannot be saved: {error}"
                ) from error
            check_steps_savable(module, torch.from_numpy(reduced.features[:2]))


def _as_head(make: partial, choice: dict[str, Any]) -> Head:
    try:
        head = make(**choice)
    except TypeError as error:
        raise InputError(f"model.head cannot be built: {error}.") from error
    return EstimatorHead(head) if hasattr(head, "get_params") else head


def _is_users_own(head: Head) -> bool:
    return isinstance(head, EstimatorHead) or not type(head).__module__.startswith("retinalab.")


def sample_features(data: PreparedData, rows: np.ndarray) -> np.ndarray:
    """Return for each sample among `rows` the mean of its images' cached features, followed by its covariates."""
    assert data.features is not None
    index, covariates = data.samples.sample_index(rows), data.samples.covariates[data.samples.first_rows(rows)]
    counts, (width,) = np.bincount(index).tolist(), data.features.shape
    features = np.zeros((len(counts), width + covariates.shape[1]), np.float32)
    for place, row in zip(index, rows, strict=True):
        features[place, :width] += data.features.read(data.images.keys[row]) / counts[place]
    features[:, width:] = covariates
    return features


def _cache_key(network: FrozenNetwork, images: Store) -> tuple:
    """Return all that the features depend on apart from our code, the weights' content included."""
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    if not is_built_in(network.spec):  # a user's code may have changed, which its output shows
        digest.update(outputs(network, [network.example()]).data)
    return images.folder.name, network.spec, network.normalise.size, digest.hexdigest()


def _feature_weights(network: FrozenNetwork) -> np.ndarray:
    """Return a weight for each feature, such that networks side by side count alike whatever their widths."""
    if not isinstance(network.body, SideBySide):
        return np.ones(outputs(network, [network.example(1)]).shape[1])
    image, backend = network.normalise(network.example(1)), Backend.on(torch.device("cpu"))
    widths = np.array([backend.run(part, image).shape[1] for part in network.body.values()])
    return np.repeat(widths**-0.5, widths)
