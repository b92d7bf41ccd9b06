"""Stratified assignment of whole patients to folds. Every split in the package, inner ones too, is made here."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

_MOST_QUANTILES = 10
_LEAST_IN_QUANTILE = 10  # samples; with fewer, some folds would get none


def random_ranks(names: Iterable[object], *salt: object) -> np.ndarray:
    """Return a random rank for each name. It comes from a hash, so no library's generator can change the folds."""
    prefix = "/".join(map(str, salt))
    keys = [hashlib.sha256(f"{prefix}/{name}".encode()).digest()[:8] for name in names]
    return np.frombuffer(b"".join(keys), ">u8").astype(np.uint64)


def memberships(labels: np.ndarray) -> np.ndarray:
    """Return (samples, strata) bool: the strata that each sample belongs to.

    Args:
        labels: Integer classes, each of which is a stratum; floats, whose quantiles are the strata; or several
            labels as (samples, labels) with NaN for unknown, whose positives and negatives are the strata.
    """
    if labels.ndim == 2:
        return np.hstack([labels == 1, labels == 0])
    if labels.dtype.kind == "f":
        count = np.clip(len(labels) // _LEAST_IN_QUANTILE, 2, _MOST_QUANTILES)
        # By mid-rank, so that a value that most samples share does not swallow those beside it.
        ordered = np.sort(labels)
        ranks = np.searchsorted(ordered, labels) + np.searchsorted(ordered, labels, "right")
        labels = np.unique(ranks * count // (2 * len(labels)), return_inverse=True)[1]
    return labels[:, None] == np.arange(labels.max() + 1)


def assign_parts(
    patients: np.ndarray, labels: np.ndarray, shares: Sequence[float], in_each: bool = False
) -> np.ndarray:
    """Assign whole patients to parts, so that each part gets its share of every stratum.

    Each patient goes to the part that is furthest behind in that patient's strata, as seats do under the
    Sainte-Lague rule. Patients with many samples go first, so that the others can even the parts out. Of several
    labels the rarest go first, as in the iterative stratification of Sechidis et al. (2011).

    Args:
        patients: An integer for each sample. Among equals, patients are assigned in the order of these.
        labels: Each sample's label, in a form that `memberships` takes.
        shares: The parts' relative sizes.
        in_each: Whether every part first gets one patient of every stratum.

    Returns:
        Each sample's part, as an index into `shares`.
    """
    patient_of = np.unique(patients, return_inverse=True)[1]
    counts = np.column_stack([np.bincount(patient_of, members) for members in memberships(labels).T])
    sizes, totals = np.bincount(patient_of).astype(float), np.maximum(counts.sum(axis=0), 1)
    rarest = np.where(counts > 0, totals, np.inf).min(axis=1)
    # A patient's classes weigh by their rarity. A last, faint column of all samples breaks ties by size.
    weights = np.column_stack([counts / totals**2, 1e-6 * sizes / sizes.sum() ** 2])
    counts = np.column_stack([counts, sizes])
    own = (weights * counts).sum(axis=1) / 2
    held = np.zeros((len(shares), counts.shape[1]))
    wanted, present = np.asarray(shares, float), counts.any(axis=0)
    parts = np.empty(len(counts), np.int64)
    for patient in np.lexsort((-sizes, rarest) if labels.ndim == 2 else (rarest, -sizes)):
        behind = ((held * weights[patient]).sum(axis=1) + own[patient]) / wanted
        in_each = in_each and not held[:, present].all()
        if in_each and (lacking := (held[:, counts[patient] > 0] == 0).any(axis=1)).any():
            behind[~lacking] = np.inf
        parts[patient] = part = behind.argmin()
        held[part] += counts[patient]
    return parts[patient_of]
