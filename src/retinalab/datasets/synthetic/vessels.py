"""Retinal vessel trees: trunks arch around the macula, and branches grow towards the least perfused points."""

from dataclasses import dataclass

import numpy as np

from retinalab.datasets.synthetic.canvas import FOVEA
from retinalab.datasets.synthetic.texture import sample_annulus

_STEP = 0.12  # disc radii between the points of a vessel

# Bezier control points of the lower trunks: the temporal arcade, then a nasal trunk.
_TRUNKS = np.array([[0, -0.4 + 3.6j, 4.5 + 5.6j, 11.5 + 3.4j], [0, -0.4 + 1.2j, -2.5 + 2.2j, -5.5 + 5j]])


@dataclass
class Vessel:
    points: np.ndarray
    flow: np.ndarray  # length of vessel fed through each point
    parent: Vessel | None = None
    fork: int = 0  # index of the parent's point where this vessel starts


def grow_tree(
    patient: np.random.Generator, rng: np.random.Generator, *, artery: bool, reach: float, branches: int
) -> list[Vessel]:
    """Grow the arteries or the veins within `reach` of the macula. Parents come before their branches."""
    spread, tortuosity = patient.uniform(0.88, 1.1), patient.uniform(0.7, 1.4)
    root = complex(rng.normal(-0.2, 0.08), rng.normal(0, 0.1))
    tree = []
    for side in (1, -1):
        for controls in _TRUNKS:
            controls = controls + sample_annulus(rng, 4, 0, 1) * [0, 0.7, 1.0, 1.3]
            if artery:  # beside its vein, not on top of it
                controls = controls + np.array([0, 0.6 - 0.5j, 0.2 - 0.7j, -0.9j])
            controls = root + controls.real + 1j * side * spread * controls.imag
            tree.append(_vessel(rng, controls, tortuosity))
        tree.extend(_macular_branches(rng, tree[-len(_TRUNKS)], side, tortuosity))
    # In a wide field the trunks run on to the periphery; otherwise branches would outgrow them.
    for trunk in [vessel for vessel in tree if vessel.parent is None and reach > 15]:
        end = len(trunk.points) - 3
        bearing = np.angle(trunk.points[end]) + rng.normal(0, 0.2)
        tree.append(_branch(rng, trunk, FOVEA + reach * np.exp(1j * bearing), tortuosity, end))

    targets = FOVEA + sample_annulus(rng, 5 * branches, 1.6, reach)
    targets = targets[abs(targets) > 1.4].astype(np.complex64)
    demand = 1 / (0.6 + np.sqrt(abs(targets - FOVEA)))
    gap = np.full(len(targets), np.inf)
    nearest = np.zeros(len(targets), int)
    for index in range(len(tree) + branches):
        if index == len(tree):
            poorest = np.argmax(gap * demand)
            tree.append(_branch(rng, tree[nearest[poorest]], complex(targets[poorest]), tortuosity))
        distance = abs(tree[index].points[::-4, None].astype(np.complex64) - targets).min(axis=0)
        nearest[distance < gap] = index
        gap = np.minimum(gap, distance)

    for vessel in reversed(tree):
        if vessel.parent is not None:
            vessel.parent.flow[: vessel.fork + 1] += vessel.flow[0]
    return tree


def vessel_outlines(tree: list[Vessel], calibre: float, *, trim: float = 0.012) -> list[np.ndarray]:
    """Return a polygon per vessel, the widest `calibre` across. `trim` offsets the rim that rasterising adds."""
    max_flow = max(vessel.flow[0] for vessel in tree)
    # Width follows a power of flow, as in Murray's law, so a vessel narrows at each fork.
    return [ribbon(v.points, np.maximum(calibre * (v.flow / max_flow) ** 0.42 - trim, 0)) for v in tree]


def ribbon(points: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
    """Return the outline of a strip of these `widths` along the last axis of `points`."""
    along = np.empty_like(points)
    along[..., :-1] = points[..., 1:] - points[..., :-1]
    along[..., -1] = along[..., -2]
    across = 0.5j * widths * along / (abs(along) + 1e-9)
    return np.concatenate([points + across, (points - across)[..., ::-1]], axis=-1)


def _macular_branches(rng: np.random.Generator, arcade: Vessel, side: int, tortuosity: float) -> list[Vessel]:
    """Return branches that stop just short of the fovea, so that no later branch grows across it."""
    branches = []
    for fraction, bearing in ((0.12, 2.6), (0.33, 1.7), (0.6, 0.6)):
        fork = int((fraction + rng.uniform(-0.07, 0.07)) * len(arcade.points))
        start = arcade.points[fork]
        outward = np.exp(1j * side * (bearing + rng.uniform(-0.35, 0.35)))
        end = FOVEA + rng.uniform(0.65, 1.1) * outward
        leaving = start + 0.25 * (end - start) + 4 * (arcade.points[fork + 1] - start)
        vessel = _vessel(rng, np.array([start, leaving, end + 1.3 * outward, end]), tortuosity)
        vessel.parent, vessel.fork = arcade, fork
        branches.append(vessel)
    return branches


def _branch(
    rng: np.random.Generator, parent: Vessel, target: complex, tortuosity: float, fork: int | None = None
) -> Vessel:
    if fork is None:
        # Forking upstream of the nearest point gives the acute angles of real forks.
        distance = abs(parent.points - target)
        upstream = int(distance.argmin() - rng.uniform(0.4, 0.9) * min(distance.min(), 5) / _STEP)
        fork = min(max(upstream, 3), len(distance) - 3)
    start = parent.points[fork]
    chord, ahead = target - start, parent.points[fork + 1] - start
    leaving = 0.45 * ahead / abs(ahead) * abs(chord) + 0.55 * chord
    bend = 1 + 1j * rng.normal(0, 0.12)
    controls = np.array([start, start + 0.3 * leaving, start + 0.66 * chord * bend, target])
    vessel = _vessel(rng, controls, tortuosity)
    vessel.parent, vessel.fork = parent, fork
    return vessel


def _vessel(rng: np.random.Generator, controls: np.ndarray, tortuosity: float) -> Vessel:
    a, b, c, d = controls.tolist()
    length = (abs(b - a) + abs(c - b) + abs(d - c) + abs(d - a)) / 2
    steps = max(8, int(length / _STEP))
    t = np.arange(steps + 1) / steps
    points = a + t * (3 * (b - a) + t * (3 * (a - 2 * b + c) + t * (d - a + 3 * (b - c))))
    # A wave whose phase advances unevenly meanders without looking periodic.
    pace = rng.random((2, len(t))) * [[0.36], [1.1]]
    phase = pace.cumsum(axis=1) + 40 * pace[:, :1]
    sway = 0.1 * np.sin(phase[0]) + 0.036 * np.sin(phase[1])
    tangent = b - a + t * (2 * (a - 2 * b + c) + t * (d - a + 3 * (b - c)))
    normal = 1j * tangent / abs(tangent)
    points += normal * sway * tortuosity * np.minimum(t * length / 0.7, 1)
    return Vessel(points, length * (1 - t))
