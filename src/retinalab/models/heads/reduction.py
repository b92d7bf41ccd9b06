"""Z-scores, principal components and linear discriminants, fitted as one step."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from retinalab.models.fitted import Affine, FeatureSet, Fitted

BLOCK = 2**21  # values held in float64 at a time
EXACT_UP_TO = 3000  # samples or features, whichever are fewer; the exact solution costs their cube
NEGLIGIBLE = 1e-10  # a smaller ratio of variances is float32 rounding

Count = Annotated[int, Field(gt=0, strict=True)]  # strict, or the fraction 1.0 would mean one component
Share = Annotated[float, Field(gt=0, lt=1)]


class Standardise(Fitted):
    """Computes `(x - mean) * gain` for each feature."""

    mean: Tensor
    gain: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.gain


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Reduction:
    """Reduces features by z-scoring, then PCA, then LDA.

    `components` is a count, a fraction of the variance, or None for no PCA. `lda_features` is the number of
    outputs after LDA, or None for no LDA: first the discriminants, at most one fewer than the classes or one for
    each label or number, then the leading principal directions orthogonal to them. Counts are capped at what the data
    can fill.

    The outputs are centred, and one common factor brings their mean variance to 1. That suits any head and,
    unlike whitening, leaves the weak directions weak.
    """

    standardise: bool = True
    components: Count | Share | None = 32
    lda_features: PositiveInt | None = None

    def fit(self, examples: FeatureSet, seed: int, weights: np.ndarray | float = 1.0) -> nn.Module:
        """Return a module that maps (batch, features) to (batch, outputs). `weights` scale the z-scores."""
        x = examples.features
        mean, variance = moments(x)
        varies = variance > NEGLIGIBLE * mean**2
        gain = np.zeros_like(mean)
        gain[varies] = variance[varies] ** -0.5 if self.standardise else 1
        gain *= weights
        total = variance @ gain**2
        if self.components is None and self.lda_features is None:
            return Standardise(mean=mean, gain=gain * np.sqrt(varies.sum() / (total or 1)))
        if not varies.any():
            return Affine(weight=np.zeros((len(mean), 1)), bias=np.zeros(1))

        weight, scores = _pca(x, mean, gain, self.components, seed)
        if self.lda_features is not None:
            directions = _discriminants_first(scores, examples.targets)[:, : self.lda_features]
            weight, scores = weight @ directions.astype(np.float32), scores @ directions
        weight *= (gain / np.sqrt(scores.var(axis=0).mean())).astype(np.float32)[:, None]
        bias = -sum(mean[rows] @ weight[rows] for rows in _blocks(*weight.shape))
        return Affine(weight=weight, bias=bias)


def moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance, in float64, without a copy of `x`."""
    mean = x.mean(axis=0, dtype=np.float64)
    centred = (x[rows] - mean for rows in _blocks(*x.shape))
    return mean, sum((np.einsum("ij,ij->j", c, c) for c in centred), np.zeros_like(mean)) / len(x)


def _blocks(length: int, breadth: int) -> Iterator[slice]:
    step = max(1, BLOCK // breadth)
    return (slice(start, start + step) for start in range(0, length, step))


def _pca(
    x: np.ndarray, mean: np.ndarray, gain: np.ndarray, components: float | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the float32 axes (features, k) and the scores (samples, k) of `(x - mean) * gain`."""
    n, d = x.shape

    def z(rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        block = x[rows, columns] - mean[columns]
        block *= gain[columns]
        return block

    if isinstance(components, int) and min(n, d) > max(EXACT_UP_TO, 4 * components):
        from sklearn.utils.extmath import randomized_svd

        whole = x - mean.astype(np.float32)
        whole *= gain.astype(np.float32)
        left, singular, right = randomized_svd(whole, components, random_state=seed)
        k = _count_components(singular**2, components)
        return right[:k].T, (left[:, :k] * singular[:k]).astype(float)

    # The two products of the data with itself have the same spectrum, so take the smaller.
    blocks = (z(columns=c) for c in _blocks(d, n)) if n < d else (z(rows=r).T for r in _blocks(n, d))
    eigenvalues, vectors = _eigen(sum((block @ block.T for block in blocks), np.zeros((min(n, d),) * 2)))
    k = _count_components(eigenvalues, components)
    singular, vectors = np.sqrt(eigenvalues[:k]), vectors[:, :k]
    if n >= d:
        return vectors.astype(np.float32), np.vstack([z(rows=r) @ vectors for r in _blocks(n, d)])
    axes = np.empty((d, k), dtype=np.float32)
    for columns in _blocks(d, n):
        axes[columns] = z(columns=columns).T @ (vectors / singular)
    return axes, vectors * singular


def _eigen(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return eigenvalues and eigenvectors, largest first."""
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1], _fix_signs(vectors[:, ::-1])


def _fix_signs(vectors: np.ndarray) -> np.ndarray:
    """Make each column's largest entry positive, since LAPACK builds differ in the signs they give."""
    return vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def _count_components(eigenvalues: np.ndarray, components: float | None) -> int:
    eigenvalues = eigenvalues[eigenvalues > NEGLIGIBLE * eigenvalues[0]]
    if isinstance(components, float):
        components = int(np.searchsorted(eigenvalues.cumsum(), components * eigenvalues.sum())) + 1
    return len(eigenvalues) if components is None else min(components, len(eigenvalues))


def _discriminants_first(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return a (k, k) basis for PCA scores: Fisher's discriminants, then principal directions orthogonal to them."""
    # The discriminants are the directions of canonical correlation with one-hot classes, and so extend to several
    # labels and to a number. That needs only the total scatter, which is diagonal here, and stays regular where the
    # within-class scatter is singular.
    std, known = scores.std(axis=0), np.ma.masked_invalid(targets)
    from scipy.linalg import orth  # slow to import, and not needed to predict

    basis = orth((known - known.mean(axis=0)).filled(0), rcond=NEGLIGIBLE)
    _, correlation, directions = np.linalg.svd(basis.T @ (scores / std) / np.sqrt(len(scores)), full_matrices=False)
    found = int((correlation**2 > NEGLIGIBLE).sum())
    if found == 0:
        return np.eye(len(std))
    discriminants = _fix_signs(directions[:found].T) / std[:, None]

    orthogonal = np.linalg.qr(discriminants, mode="complete").Q[:, found:]
    if orthogonal.size:
        orthogonal = _fix_signs(orthogonal @ _eigen(orthogonal.T * std**2 @ orthogonal)[1])
    # The best discriminant gets the first component's standard deviation, so that it counts in distances;
    # the others get less, as they separate less.
    return np.hstack([discriminants * std[0] * correlation[:found] / correlation[0], orthogonal])
