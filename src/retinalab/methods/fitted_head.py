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
from sklearn.model_selection import ParameterGrid
from tqdm import tqdm

from retinalab.data.batches import Batch
from retinalab.data.cache_folders import cache_folder
from retinalab.data.store import Store, megabytes, reserve
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe
from retinalab.inference.scoring import apply, full_precision, outputs, probabilities
from retinalab.methods.base import FoldJob, FoldResult, NewTrainer, Task, Unused, classified
from retinalab.models.features.layers import SideBySide
from retinalab.models.fitted import FeatureSet
from retinalab.models.heads.classical import Head, OrdinalHead
from retinalab.models.heads.reduction import Reduction
from retinalab.models.network import Architecture, Model, Network
from retinalab.settings import checked
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.class_metrics import point_scores

log = logging.getLogger(__name__)
MAX_FEATURE_BYTES = 4 * 10**9  # a fold's features are held in memory, a few times over


class FittedHead(Task):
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
        """Where a keyword of `head` is a list, the value with the best inner out-of-fold AUROC is used."""
        super().__init__(name)
        self.architecture, self.reduction = features, reduction
        self.inner_folds, self.calibrate = inner_folds, calibrate
        self.choices = list(ParameterGrid({k: v for k, v in head.keywords.items() if isinstance(v, list) and v}))
        self.heads: list[Head] = [head(**choice) for choice in self.choices]

    def check(self, data: RetinaData, recipe: Recipe) -> None:
        scheme = data.samples.scheme
        if isinstance(self.heads[0], OrdinalHead) and not scheme.ordered and len(scheme.classes) > 2:
            raise InputError(
                f"This model needs grades, and the classes of {data.title} have no order. Use model=probe "
                "features=layers or, for your own data, list the classes in order with data.classes=[...]."
            )
        torch.manual_seed(0)  # whatever a frozen network does not load is the same in every process and run
        self.network = Network(self.architecture, recipe, 0).eval().requires_grad_(False)
        size = recipe.transforms.size
        self.weights = _equal_say(self.network, torch.zeros(1, recipe.channels, size, size))
        self.n_features = len(self.weights)
        if (needed := 4 * self.n_features * len(data.samples)) > MAX_FEATURE_BYTES:
            raise InputError(
                f"{len(data.samples)} images of {self.n_features} features take {megabytes(needed)}, above the limit "
                f"of {megabytes(MAX_FEATURE_BYTES)}. Lower transforms.size or data.limit, or use features=backbone."
            )

    def prepare(self, data: RetinaData, rows: np.ndarray, new_trainer: NewTrainer) -> None:
        self.keys, images = data.images.keys, data.images
        self.store = Store(
            cache_folder(images.cache_dir, "features", self._inputs(images.store)), (self.n_features,), "float32"
        )
        trainer = new_trainer(precision="32-true", sync_batchnorm=False, limit_predict_batches=None, fast_dev_run=False)
        todo = [row for row in rows if not self.store.has(self.keys[row])]
        if not (todo := trainer.strategy.broadcast(todo)):
            return
        reserve({self.store: len(todo)})
        log.info("Computing the features of %d images.", len(todo))
        self.bar = tqdm(None, "Features", len(todo), leave=False, disable=None if trainer.is_global_zero else True)
        with self.bar, full_precision():
            trainer.predict(self, data.in_order(np.array(todo), trainer), return_predictions=False)
        trainer.strategy.barrier()

    def predict_step(self, batch: Batch, batch_idx: int) -> None:
        for row, features in zip(batch.rows.tolist(), self.network(batch.images).cpu().numpy(), strict=True):
            self.store.write(self.keys[row], features)
        self.bar.update(len(batch.rows) * self.trainer.world_size)

    def run_fold(self, job: FoldJob) -> FoldResult | None:
        if not job.leads:
            return None
        # Inner folds stand in for the validation set, so that too is trained on.
        samples, rows = job.data.samples, np.union1d(job.fold.train, job.fold.val)
        examples = FeatureSet(
            self._features(rows),
            samples.labels[rows],
            samples.patients[rows],
            len(samples.scheme.classes),
            samples.table.cup_ratio.to_numpy()[rows],
        )
        held_out = self._out_of_fold(examples, job.seed)
        merits = [point_scores(examples.labels, probabilities(logits))["auroc"] for logits in held_out]
        best = int(np.argmax(merits))
        reduction, reduced = self._reduce(examples, job.seed)
        fit = self.heads[best].fit(reduced, job.seed)
        for row in fit.history:
            job.log(row)
        model = Model(self.network, [reduction, fit.module])
        test = apply(model.steps, self._features(job.fold.test))
        details: dict[str, Any] = {"features": reduced.features.shape[1], **self.choices[best], **fit.details}
        return classified(job, model, rows, held_out[best], test, self.calibrate, fit.history, details)

    def unused_settings(self, data: RetinaData) -> Iterator[Unused]:
        yield from super().unused_settings(data)
        yield Unused(r"features\.[\w.]*\.(dropout|drop_path)", "the network is frozen")
        if data.samples.table.cup_ratio.isna().all():
            yield Unused(r"model\.head\.cup_weight", "this data has no cup-to-disc ratios")

    def _out_of_fold(self, examples: FeatureSet, seed: int) -> np.ndarray:
        """(heads, samples, classes): each sample's logits from a chain fitted without its patient."""
        logits = np.zeros((len(self.heads), len(examples.labels), examples.n_classes), np.float32)
        for held_out in self._inner_folds(examples, seed):
            reduction, reduced = self._reduce(examples.take(~held_out), seed)
            unseen = apply(reduction, examples.features[held_out])
            for head, row in zip(self.heads, logits, strict=True):
                row[held_out] = apply(head.fit(reduced, seed).module, unseen)
        return logits

    def _inner_folds(self, examples: FeatureSet, seed: int) -> Iterator[np.ndarray]:
        parts = assign_parts(random_ranks(examples.patients, seed), examples.labels, [1.0] * self.inner_folds)
        for part in np.unique(parts):
            if len(np.unique(examples.labels[parts != part])) < 2:
                raise InputError("A fitted head needs at least two training patients in each of two classes.")
            yield parts == part

    def _reduce(self, examples: FeatureSet, seed: int) -> tuple[torch.nn.Module, FeatureSet]:
        reduction = self.reduction.fit(examples, seed, self.weights)
        reduced = apply(reduction, examples.features)
        return reduction, replace(examples, features=reduced)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        features = np.empty((len(rows), self.n_features), np.float32)
        for place, row in enumerate(rows):
            features[place] = self.store.read(self.keys[row])
        return features

    def _inputs(self, images: Store) -> tuple:
        """Return all that the features depend on apart from the code, the weights' content included."""
        weights = hashlib.sha256()
        for tensor in self.network.state_dict().values():
            weights.update(tensor.contiguous().numpy().data)
        return images.folder.name, self.network.spec, self.network.normalise.size, weights.hexdigest()


def _equal_say(network: Network, image: torch.Tensor) -> np.ndarray:
    """A weight for each feature, such that networks side by side count alike, however many features each has."""
    if not isinstance(network.body, SideBySide):
        return np.ones(outputs(network, [image]).shape[1])
    widths = np.array([part.shape[1] for part in network.body.parts(network.normalise(image))])
    return np.repeat(widths**-0.5, widths)
