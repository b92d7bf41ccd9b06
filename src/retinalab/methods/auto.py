"""`model=auto`: a plan from the data's size and a budget, then a choice of views and layers within each fold."""

import logging
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import SampleTable
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import Backend
from retinalab.inference.scoring import apply
from retinalab.methods.auto_features import ViewFeatures
from retinalab.methods.auto_plan import AutoPlan, Encoder, fine_tuning_plan, frozen_plan, in_words, usual_side
from retinalab.methods.auto_search import Search
from retinalab.methods.base import Fit, Method, NewTrainer, TrainingFold, Unused
from retinalab.methods.fine_tuning import FineTuneClassifier
from retinalab.models.features.view_statistics import ViewStatistics
from retinalab.models.heads.any_target import ANY_LABELS
from retinalab.models.network import Model
from retinalab.models.networks.retfound import Retfound
from retinalab.settings import checked
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes

log = logging.getLogger(__name__)
_SIZE_IS_PLANNED = Unused(r"transforms\.(size|input_size)", "the plan sets the size")
_FOLDS = 5  # that a budget allows for


class Auto(Method):
    """Chooses its own preprocessing, frozen networks and head, or fine-tunes where that should pay.

    Args:
        name: The name in reports.
        minutes: The budget, on two cores with bf16 or, where the run has one, on a GPU.
        networks: The frozen networks, by a name of your choice.
        retfound: RETFound's weights, as a file or a hub name. It is then used too, and is what is fine-tuned.
        fine_tune: Whether to fine-tune a network; `auto` does where the data and the budget are large enough.
        fine_tuning: Makes the method that does so, given its `name` and `network`.
        epochs: The trainer's epochs, which the budget must cover for it to fine-tune.
        tile: The side of what a frozen network sees at a time.
        calibrate: Whether to calibrate the outputs on the out-of-fold predictions.
    """

    kind = Classes
    validates_out_of_fold = True

    @checked
    def __init__(
        self,
        *,
        name: str,
        minutes: PositiveFloat,
        networks: dict[str, Encoder],
        retfound: str | None,
        fine_tune: Literal["auto"] | bool,
        fine_tuning: partial,
        epochs: PositiveInt,
        tile: PositiveInt = 224,
        calibrate: bool = True,
    ) -> None:
        self.name, self.minutes, self.tile, self.calibrate = name, minutes, tile, calibrate
        self.fine_tune, self.fine_tuning, self.epochs = fine_tune, fine_tuning, epochs
        self.encoders = networks | ({"retfound": _retfound(retfound)} if retfound else {})
        if not self.encoders:
            raise InputError("model.networks is empty. Name at least one network, or give model.retfound.")
        self.architecture = ViewStatistics({name: each.network for name, each in self.encoders.items()}, (), tile)
        self._features: ViewFeatures | None = None
        self._work = AutoPlan(tile)  # until `planned` has seen the data

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_features": None}  # another process reads the weights itself

    @property
    def kinds(self) -> tuple[type[Target], ...]:
        return ANY_LABELS

    def planned(
        self, samples: SampleTable, recipe: Recipe, backend: Backend, saved: dict[str, Any] | None
    ) -> tuple[Method, Recipe]:
        method: Method = (auto := self.for_data(samples))
        plan = AutoPlan(**saved["work"]) if saved else self._plan(samples, recipe, backend.device.type != "cpu")
        if plan.fine_tune:
            method = self.fine_tuning(name=self.name, network=self._tuned.network, calibrate=self.calibrate)
        else:
            networks = {view.network: self.encoders[view.network].network for view in plan.views}
            auto.architecture, auto._work = ViewStatistics(networks, plan.views, self.tile), plan
        summary = saved["summary"] if saved else self._summary(plan, len(samples), backend)
        method.plan = {"summary": summary, "work": asdict(plan)}
        log.info("%s", summary)
        return method, plan.recipe(recipe)

    def check(self, samples: SampleTable, recipe: Recipe) -> None:
        for view in self._work.views:
            self._built(recipe).widths(view)

    def backend(self, offered: Backend, samples: SampleTable, recipe: Recipe) -> Backend:
        return offered

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        yield from super().unused_settings(samples)
        yield _SIZE_IS_PLANNED
        for name in self.encoders.keys() - {view.network for view in self._work.views}:
            yield Unused(rf"model\.(networks\.)?{re.escape(name)}", "model.minutes is too low for this network")
        yield Unused(r"model\.fine_tuning", "the plan fine-tunes no network")

    def prepare(self, data: PreparedData, rows: np.ndarray, new_trainer: NewTrainer, backend: Backend) -> PreparedData:
        strategy = new_trainer(fast_dev_run=False).strategy
        for view in self._work.first:
            share = rows[strategy.global_rank :: strategy.world_size]  # type: ignore[attr-defined]
            self._built(data.images.recipe).filled(view, data, share, backend)
        strategy.barrier()
        return data

    def fit(self, fold: TrainingFold) -> Fit | None:
        if not fold.is_global_zero:
            return None
        features = self._built(fold.data.images.recipe)
        search = Search(features, fold)
        kept = search.choose(self._work)
        candidates = search.candidates(kept)
        step, shares = search.stack.fit(candidates)
        tried, share = [], iter(shares.tolist())
        weights = {view: [next(share) for _ in view.layers] for view in kept}
        for view in search.tried:
            own = weights.get(view, [])
            tried.append({
                "view": in_words(view, self.tile),
                "network": self.encoders[view.network].title,
                "score": search.score([view]),
                "weight": sum(own),
                "layers": [layer for layer, weight in zip(view.layers, own, strict=False) if weight],
            })  # fmt: skip
        assert self.plan is not None
        model, details = Model(features.network_of(kept), [step]), {"plan": self.plan["summary"], "tried": tried}
        return Fit(model, details=details, backend=fold.backend, out_of_fold=search.stack.out_of_fold(candidates))

    def logits(self, fit: Fit, data: PreparedData, rows: np.ndarray) -> np.ndarray:
        features, spec = self._built(data.images.recipe), fit.model.network.spec
        assert isinstance(spec, ViewStatistics)
        return apply(fit.model.steps, np.hstack([features.of_samples(v, data, rows, fit.backend) for v in spec.views]))

    def _built(self, recipe: Recipe) -> ViewFeatures:
        assert isinstance(self.architecture, ViewStatistics)
        self._features = self._features or ViewFeatures(self.architecture, recipe)
        return self._features

    @property
    def _tuned(self) -> Encoder:
        return self.encoders.get("retfound") or next(iter(self.encoders.values()))

    def _plan(self, samples: SampleTable, recipe: Recipe, on_gpu: bool) -> AutoPlan:
        images, side, forced = len(samples), usual_side(samples), self.fine_tune is True
        count, minutes = (np.inf, np.inf) if forced else (samples.units.max() + 1, self.minutes)
        passes = self.epochs * (_FOLDS - 1)
        tuned = fine_tuning_plan(images, count, side, self._tuned.cost, self.tile, minutes, on_gpu, passes)
        if tuned and self.fine_tune:
            return tuned
        return frozen_plan(images, side, recipe, self.encoders, self.tile, self.minutes, on_gpu)

    def _summary(self, plan: AutoPlan, images: int, backend: Backend) -> str:
        machine = "two cores with bf16" if backend.device.type == "cpu" else "a GPU"
        work = f"fine-tunes {self._tuned.title} at {plan.size} px"
        if not plan.fine_tune:
            views = [f"{in_words(view, self.tile)} ({self.encoders[view.network].title})" for view in plan.views]
            work = f"has these views: {'; '.join(views)}"
        return (
            f"For {images} images and a budget of {self.minutes:g} minutes, the plan {work}. "
            f"It should take at most {max(plan.minutes, 0.1):g} minutes on {machine}."
        )


class PlannedFineTuning(FineTuneClassifier):
    """The fine-tuning that a plan chose, which its report then says."""

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        yield from super().unused_settings(samples)
        yield _SIZE_IS_PLANNED

    def fit(self, fold: TrainingFold) -> Fit | None:
        assert self.plan is not None
        fit = super().fit(fold)
        return fit and replace(fit, details={"plan": self.plan["summary"], **fit.details})


def _retfound(weights: str) -> Encoder:
    network = Retfound(weights)
    if "small" in network.variant.architecture:
        return Encoder(network.variant.title, network, (5, 7, 9, 11), 1.0)
    return Encoder(network.variant.title, network, (11, 15, 19, 23), 12.0)
