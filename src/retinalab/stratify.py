"""Dealing whole patients into parts that each get their share of every class."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np


def random_ranks(names: Iterable[object], *salt: object) -> np.ndarray:
    """A random rank for each name. It comes from a hash, so no library's generator can change the folds."""
    prefix = "/".join(map(str, salt))
    keys = [hashlib.sha256(f"{prefix}/{name}".encode()).digest()[:8] for name in names]
    return np.frombuffer(b"".join(keys), ">u8").astype(np.uint64)


def assign_parts(
    patients: np.ndarray, labels: np.ndarray, shares: Sequence[float], in_each: bool = False
) -> np.ndarray:
    """The part, an index into `shares`, of each sample.

    `patients` are integers whose order is the order of dealing. Each patient goes to the part that is furthest
    behind in that patient's classes, like seats under the Sainte-Lague rule. Large patients go first, so that
    small ones can even the parts out. With `in_each`, every part first gets one patient of every class.
    """
    patient_of = np.unique(patients, return_inverse=True)[1]
    counts = np.zeros((patient_of.max() + 1, labels.max() + 1))
    np.add.at(counts, (patient_of, labels), 1)
    sizes, totals = counts.sum(axis=1), np.maximum(counts.sum(axis=0), 1)
    rarest = np.where(counts > 0, totals, np.inf).min(axis=1)
    # A patient's classes weigh by their rarity. A last, faint column of all samples breaks ties by size.
    weights = np.column_stack([counts / totals**2, 1e-6 * sizes / sizes.sum() ** 2])
    counts = np.column_stack([counts, sizes])
    own = (weights * counts).sum(axis=1) / 2
    held = np.zeros((len(shares), counts.shape[1]))
    wanted, present = np.asarray(shares, float), counts.any(axis=0)
    parts = np.empty(len(counts), np.int64)
    for patient in np.lexsort((rarest, -sizes)):
        behind = ((held * weights[patient]).sum(axis=1) + own[patient]) / wanted
        in_each = in_each and not held[:, present].all()
        if in_each and (lacking := (held[:, counts[patient] > 0] == 0).any(axis=1)).any():
            behind[~lacking] = np.inf
        parts[patient] = part = behind.argmin()
        held[part] += counts[patient]
    return parts[patient_of]
