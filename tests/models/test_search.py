import numpy as np
import pytest
from pydantic import ValidationError

from retinalab.models.heads.search import ModifiedPelican, MothFlame, Pelican, RandomSearch

GUIDED = [MothFlame, Pelican, ModifiedPelican]
ALL = [RandomSearch, *GUIDED]


def sphere(x):
    return (x**2).sum(1)


def rastrigin(x):
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(1)


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1)


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(1))) - np.exp(np.cos(2 * np.pi * x).mean(1))


def results(search, function, bound, dims, shift):
    """The values found for five seeds. Every function's least value is 0."""
    offset = shift * bound * (-1) ** np.arange(dims)
    found = [search.minimise(lambda x: function(x - offset), dims, (-bound, bound), s) for s in range(5)]
    return [minimum.value for minimum in found]


def recorded(search, dims=3, bounds=(-1.0, 1.0), function=sphere):
    calls = []

    def objective(x):
        calls.append(x.copy())
        return function(x)

    return search.minimise(objective, dims, bounds, seed=0), calls


@pytest.mark.parametrize("kind", GUIDED)
@pytest.mark.parametrize("shift", [0, 0.4])
@pytest.mark.parametrize(
    ("function", "bound", "tolerance"),
    [(sphere, 100, 1e-5), (rastrigin, 5.12, 0.05), (rosenbrock, 30, 0.1), (ackley, 32, 0.05)],
)
def test_reaches_known_minima_in_two_dimensions_given_restarts(kind, shift, function, bound, tolerance):
    # On Rastrigin and Ackley MOD-POA stalls short of 0, but far below the next best minima, 1 and 2.6.
    assert min(results(kind(), function, bound, 2, shift)) < tolerance


@pytest.mark.parametrize("kind", GUIDED)
def test_beats_random_search_away_from_the_origin(kind):
    guided, random = (np.median(results(search, sphere, 100, 10, 0.4)) for search in (kind(), RandomSearch()))
    assert guided < random / 20


@pytest.mark.parametrize("kind", [Pelican, ModifiedPelican])
def test_pelicans_favour_the_origin(kind):
    centred, shifted = (np.median(results(kind(), sphere, 100, 10, shift)) for shift in (0, 0.4))
    assert centred < 1e-6 < 1e-2 < shifted


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("members", [1, 6])
def test_reports_what_it_evaluated_and_stays_in_the_box(kind, members):
    low, high = np.array([1.0, -3, -1]), np.array([2.0, -2, 1])
    found, calls = recorded(kind(members, iterations=9), bounds=(low, high))
    points = np.vstack(calls)
    assert ((low <= points) & (points <= high)).all()
    per_iteration = members if kind is MothFlame else 2 * members + 1
    assert found.evaluations == len(points) == members + 9 * per_iteration
    best_so_far = np.minimum.accumulate(sphere(points))
    np.testing.assert_array_equal(found.curve, best_so_far[members - 1 :: per_iteration][1:])
    assert sphere(found.point[None]) == found.value


def test_modified_pelican_follows_the_published_rule():
    _, (start, prey, hunted, winged, *_) = recorded(ModifiedPelican(members=30, iterations=4), dims=8)
    values = sphere(start)
    np.testing.assert_allclose(prey[0], (start[values.argmin()] + start[values.argmax()]) / 2)

    def along(direction):
        share = (hunted - start) / direction
        return ((share >= 0) & (share <= 1)).all(axis=1)

    towards = along(prey - start) | along(prey - 2 * start)
    assert np.where(sphere(prey) < values, towards, along(start - prey)).all()
    kept = np.where((sphere(hunted) < values)[:, None], hunted, start)
    assert 0.14 < abs(winged / kept - 1).max() <= 0.2 * (1 - 1 / 4)


@pytest.mark.parametrize("kind", ALL)
def test_the_seed_decides(kind):
    a, b, c = (kind(5, 5).minimise(sphere, 4, (-1, 1), seed).point.tolist() for seed in (0, 0, 1))
    assert a == b != c


@pytest.mark.parametrize("kind", ALL)
def test_nan_is_never_the_best(kind):
    found, _ = recorded(kind(8, 5), function=lambda x: np.where(x[:, 0] < 0, np.nan, sphere(x)))
    assert found.point[0] >= 0
    assert np.isfinite(found.curve).all()


@pytest.mark.parametrize("settings", [{"members": 0}, {"iterations": 0}, {"population": 5}])
def test_bad_settings(settings):
    with pytest.raises(ValidationError):
        ModifiedPelican(**settings)
