"""Fixed features, computed once and cached for all folds and runs, under a head that is fitted in the fold."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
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
from retinalab.inference.scoring import apply, outputs, probabilities
from retinalab.methods.base import Fit, Method, NewTrainer, TrainingFold, Unused
from retinalab.models.features.layers import SideBySide
from retinalab.models.fitted import FeatureSet
from retinalab.models.heads.classical import EstimatorHead, Head, OrdinalHead
from retinalab.models.heads.reduction import Reduction
from retinalab.models.kinds import is_built_in
from retinalab.models.network import Architecture, FrozenNetwork, Model
from retinalab.settings import checked
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.base import Target
from retinalab.targets.class_metrics import point_scores
from retinalab.targets.classes import Classes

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
        head: Makes a `Head` or a scikit-learn classifier. Where one of its keywords is a list, the value with the
            best inner out-of-fold AUROC is used.
        inner_folds: The number of inner folds.
        calibrate: Whether to calibrate the probabilities on the out-of-fold predictions.
    """

    kind = Classes
    validates_out_of_fold = True

    @checked
    def __init__(
        self,
        *,
        name: str,
        features: Architecture,
        reduction: Reduction,
        head: partial,
        inner_folds: Annotated[int, Field(ge=2)] = 5,
        calibrate: bool = True,
    ) -> None:
        self.name, self.architecture, self.reduction = name, features, reduction
        self.inner_folds, self.calibrate = inner_folds, calibrate
        self.choices = list(ParameterGrid({k: v for k, v in head.keywords.items() if isinstance(v, list) and v}))
        self.heads = [_as_head(head, choice) for choice in self.choices]
        self.columns = sorted({name for each in self.heads for name in getattr(each, "columns", ())})
        self._built: dict[str, tuple[FrozenNetwork, np.ndarray]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_built": {}}  # another process reads the weights itself, which may be gigabytes

    def supports(self, target: Target) -> bool:
        has_order = target.scheme.ordered or target.outputs == 2
        return super().supports(target) and (has_order or not isinstance(self.heads[0], OrdinalHead))

    def check(self, samples: SampleTable, recipe: Recipe) -> None:
        if not self.supports(samples.target):
            raise InputError(
                f"This model needs grades, and the classes of {samples.info.title} have no order. Use model=probe "
                "features=layers or, for your own data, list the classes in order with data.classes=[...]."
            )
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
            self._rehearse(heads, samples, weights, columns)

    def backend(self, offered: Backend, samples: SampleTable, recipe: Recipe) -> Backend:
        return offered.suited_to(self._network(recipe)[0])

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        yield from super().unused_settings(samples)
        yield Unused(r"features\.[\w.]*\.(dropout|drop_path)", "the network is frozen")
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
                loader = ordered_loader(data, np.array(todo), trainer)
                module = FeatureModule(network, store, images.keys, bar, backend)
                trainer.predict(module, loader, return_predictions=False)
            trainer.strategy.barrier()
        return replace(data, features=store)

    def fit(self, fold: TrainingFold) -> Fit | None:
        if not fold.is_global_zero:
            return None
        data, samples, (network, weights) = fold.data, fold.data.samples, self._network(fold.data.images.recipe)
        features = _cached_features(data, np.arange(len(samples)))
        examples = FeatureSet(features, samples.labels, data.patients, samples.target.outputs, self._columns(samples))
        inner = self._inner_folds(examples, fold)
        held_out, labels = self._out_of_fold(examples, weights, fold.seed, inner), examples.labels[inner.any(axis=0)]
        best = int(np.argmax([point_scores(labels, probabilities(logits))["auroc"] for logits in held_out]))
        reduction, reduced = self._reduce(examples, weights, fold.seed)
        fit = self.heads[best].fit(reduced, fold.seed)
        for step, row in enumerate(fit.history):
            fold.logger.log_metrics(row, step)
        details = {"features": reduced.features.shape[1], **self.choices[best], **fit.details}
        return Fit(Model(network, [reduction, fit.module]), fit.history, details, out_of_fold=held_out[best])

    def logits(self, fit: Fit, data: PreparedData, rows: np.ndarray) -> np.ndarray:
        return apply(fit.model.steps, _cached_features(data, rows))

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

    def _rehearse(
        self, heads: list[Head], samples: SampleTable, weights: np.ndarray, columns: dict[str, np.ndarray]
    ) -> None:
        """Fit a user's heads to noise, and refuse one if that fails or if the result cannot be saved."""
        count, classes = min(len(samples), _REHEARSED), samples.target.outputs
        noise = np.random.default_rng(0).random((count, len(weights)), np.float32)
        columns = {name: values[:count] for name, values in columns.items()}
        examples = FeatureSet(noise, np.arange(count) % classes, np.arange(count), classes, columns)
        reduced = self._reduce(examples, weights, 0)[1]
        for head in heads:
            try:
                module = head.fit(reduced, 0).module
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{self.name} cannot be fitted to the features, or cannot be saved: {error}"
                ) from error
            check_steps_savable(module, torch.from_numpy(reduced.features[:2]))

    def _inner_folds(self, examples: FeatureSet, fold: TrainingFold) -> np.ndarray:
        """Return (inner folds, samples): whether each inner fold holds a sample out."""
        if fold.fixed_validation:
            return np.isin(np.arange(len(examples.labels)), fold.val)[None]
        parts = assign_parts(random_ranks(examples.patients, fold.seed), examples.labels, [1.0] * self.inner_folds)
        return parts == np.unique(parts)[:, None]

    def _out_of_fold(self, examples: FeatureSet, weights: np.ndarray, seed: int, inner: np.ndarray) -> np.ndarray:
        """Return (heads, held-out samples, classes): a sample's logits from a chain fitted without its patient."""
        logits = np.zeros((len(self.heads), len(examples.labels), examples.n_classes), np.float32)
        for held_out in inner:
            if len(np.unique(examples.labels[~held_out])) < 2:
                raise InputError("A fitted head needs at least two training patients in each of two classes.")
            reduction, reduced = self._reduce(examples.take(~held_out), weights, seed)
            unseen = apply(reduction, examples.features[held_out])
            for head, row in zip(self.heads, logits, strict=True):
                row[held_out] = apply(head.fit(reduced, seed).module, unseen)
        return logits[:, inner.any(axis=0)]

    def _reduce(self, examples: FeatureSet, weights: np.ndarray, seed: int) -> tuple[torch.nn.Module, FeatureSet]:
        reduction = self.reduction.fit(examples, seed, weights)
        return reduction, replace(examples, features=apply(reduction, examples.features))


def _as_head(make: partial, choice: dict[str, Any]) -> Head:
    try:
        head = make(**choice)
    except TypeError as error:
        raise InputError(f"model.head cannot be built: {error}.") from error
    return EstimatorHead(head) if hasattr(head, "get_params") else head


def _is_users_own(head: Head) -> bool:
    return isinstance(head, EstimatorHead) or not type(head).__module__.startswith("retinalab.")


def _cached_features(data: PreparedData, rows: np.ndarray) -> np.ndarray:
    assert data.features is not None
    features = np.empty((len(rows), *data.features.shape), np.float32)
    for place, row in enumerate(rows):
        features[place] = data.features.read(data.images.keys[row])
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
