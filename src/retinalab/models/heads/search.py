"""Population-based optimisers that minimise a function within box bounds."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from pydantic import ConfigDict, PositiveInt
from pydantic.dataclasses import dataclass

Objective = Callable[[np.ndarray], np.ndarray]  # (points, dims) to (points,); lower is better
Bounds = tuple[float | np.ndarray, float | np.ndarray]  # lowest and highest, for all dimensions or for each

STRICT = ConfigDict(extra="forbid")


@dataclasses.dataclass(frozen=True)
class Minimum:
    point: np.ndarray  # (dims,), the best that was evaluated
    curve: np.ndarray  # (iterations,), the best value so far after each
    evaluations: int

    @property
    def value(self) -> float:
        return float(self.curve[-1])


class _Problem:
    """Holds the objective and its bounds, and tracks the best point evaluated."""

    def __init__(self, objective: Objective, dims: int, bounds: Bounds, seed: int) -> None:
        self.objective, self.dims = objective, dims
        self.low, self.high = bounds
        self.rng = np.random.default_rng(seed)
        self.best, self.best_value, self.evaluations = np.empty(0), np.inf, 0

    def sample(self, count: int) -> np.ndarray:
        return self.low + (self.high - self.low) * self.rng.random((count, self.dims))

    def clip(self, points: np.ndarray) -> np.ndarray:
        return np.clip(points, self.low, self.high)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        values = np.asarray(self.objective(points), dtype=float)
        values = np.where(np.isnan(values), np.inf, values)
        winner = values.argmin()
        if self.evaluations == 0 or values[winner] < self.best_value:
            self.best, self.best_value = points[winner].copy(), values[winner]
        self.evaluations += len(points)
        return values


@dataclass(frozen=True, config=STRICT)
class Search(ABC):
    members: PositiveInt = 20
    iterations: PositiveInt = 100

    def minimise(self, objective: Objective, dims: int, bounds: Bounds, seed: int) -> Minimum:
        """Minimise `objective` over `dims` dimensions. It gets up to `members` points at a time, within `bounds`."""
        problem = _Problem(objective, dims, bounds, seed)
        points = problem.sample(self.members)
        curve = [problem.best_value for _ in self._iterate(problem, points, problem.evaluate(points))]
        return Minimum(problem.best, np.array(curve), problem.evaluations)

    @abstractmethod
    def _iterate(self, problem: _Problem, points: np.ndarray, values: np.ndarray) -> Iterator[None]:
        """Move the first population, yielding after each iteration."""


@dataclass(frozen=True, config=STRICT)
class RandomSearch(Search):
    """Samples uniformly, with as many evaluations as `Pelican`. It is the baseline for the other searches."""

    def _iterate(self, problem: _Problem, points: np.ndarray, values: np.ndarray) -> Iterator[None]:
        for _ in range(self.iterations):
            for count in (1, self.members, self.members):
                problem.evaluate(problem.sample(count))
            yield


@dataclass(frozen=True, config=STRICT)
class MothFlame(Search):
    """Moth-flame optimisation (Mirjalili 2015). It uses about half as many evaluations as `Pelican`."""

    def _iterate(self, problem: _Problem, points: np.ndarray, values: np.ndarray) -> Iterator[None]:
        flames, flame_values = points[:0], values[:0]
        for t in range(1, self.iterations + 1):
            flames, flame_values = np.vstack([flames, points]), np.concatenate([flame_values, values])
            order = flame_values.argsort(kind="stable")[: self.members]
            flames, flame_values = flames[order], flame_values[order]

            # The number of flames falls linearly, and the surplus moths use the last one.
            progress = t / self.iterations
            n_flames = round(self.members - progress * (self.members - 1))
            targets = flames[np.minimum(np.arange(self.members), n_flames - 1)]
            turn = problem.rng.uniform(-1 - progress, 1, points.shape)
            points = problem.clip(targets + abs(targets - points) * np.exp(turn) * np.cos(2 * np.pi * turn))
            values = problem.evaluate(points)
            yield


@dataclass(frozen=True, config=STRICT)
class Pelican(Search):
    """The pelican optimisation algorithm, POA (Trojovsky and Dehghani 2022).

    Both moves depend on where the origin is, so it does far better on a minimum there than elsewhere.
    """

    def _iterate(self, problem: _Problem, points: np.ndarray, values: np.ndarray) -> Iterator[None]:
        rng = problem.rng

        def keep_if_better(moved: np.ndarray) -> None:
            moved = problem.clip(moved)
            moved_values = problem.evaluate(moved)
            better = moved_values < values
            points[better], values[better] = moved[better], moved_values[better]

        for t in range(1, self.iterations + 1):
            # Exploration: move towards the prey if it is fitter, else away from it.
            prey = self._prey(problem, points, values)
            fitter = problem.evaluate(prey) < values
            intensity = rng.integers(1, 3, (self.members, 1))
            direction = np.where(fitter[:, None], prey - intensity * points, points - prey)
            keep_if_better(points + rng.random(points.shape) * direction)

            # Exploitation: a local step whose radius decays to zero.
            radius = 0.2 * (1 - t / self.iterations)
            keep_if_better(points + radius * (2 * rng.random(points.shape) - 1) * points)
            yield

    def _prey(self, problem: _Problem, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        # A random member: a random point of the box is hardly ever fitter, and the search stalls.
        return points[problem.rng.integers(len(points), size=1)]


@dataclass(frozen=True, config=STRICT)
class ModifiedPelican(Pelican):
    """MOD-POA: the prey lies midway between the best and the worst member."""

    def _prey(self, problem: _Problem, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        return points[[values.argmin(), values.argmax()]].mean(axis=0, keepdims=True)
