"""Time the exudate detector, and two of its stages against their peers (pip install scikit-image)."""

import math
import time
import timeit
from collections.abc import Callable

import numpy as np
import torch
from skimage.filters import frangi as peer_frangi
from sklearn.svm import SVC

from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.imaging.exudates.vessels import frangi
from retinalab.models.exudates.detector import ExudateSvm
from retinalab.models.exudates.disc import train_disc_net
from retinalab.models.exudates.svm import PixelSvm, Scaling

SIZE = 512
SIGMAS = (1.2, 2.0, 3.0)
# About what a fit to IDRiD gives, and what one of its photographs holds.
SUPPORT_VECTORS, CANDIDATES = 5000, 25_000


def seconds(work: Callable[[], object], repeats: int) -> float:
    """In CPU time over all threads, so that neither side gains by using more cores."""
    return min(timeit.repeat(work, timer=time.process_time, repeat=repeats, number=1))


def rows() -> list[tuple[str, float, str, float]]:
    """(what, our seconds, peer, peer's seconds)."""
    fundus, square = draw_fundus(0, "left", grade=3, size=SIZE), np.s_[:, SIZE // 8 : SIZE // 8 + SIZE]
    pixels = (np.maximum(fundus.image, 1) * fundus.masks["fov"][..., None])[square].copy()
    detector = ExudateSvm().build(1, 3, SIZE)
    train_disc_net(detector.disc, [(pixels, fundus.masks["disc"][square])], epochs=20, seed=0)
    found = detector.examine(pixels)

    # Generated exudates are so easy that they need few support vectors. Random labels make nearly every sample one.
    rng = np.random.default_rng(0)
    features, scaling = found.table[rng.integers(len(found.table), size=CANDIDATES)], Scaling.of(found.table)
    scaled = scaling.apply(features)
    svc = SVC(gamma=0.3 / scaled.shape[1]).fit(scaled[:SUPPORT_VECTORS], np.arange(SUPPORT_VECTORS) % 2)
    detector.svm = PixelSvm.of(svc, scaling)

    green, batch = found.picture.green, torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
    return [
        (
            f"SVM decisions for {CANDIDATES:,} pixels, with {len(svc.support_):,} support vectors",
            seconds(lambda: detector.svm(torch.from_numpy(features)), 5),
            "libsvm",
            seconds(lambda: svc.decision_function(scaled), 1),
        ),
        (
            f"Frangi filter of a {SIZE}x{SIZE} image at {len(SIGMAS)} scales",
            seconds(lambda: frangi(green, SIGMAS, gamma=0.2), 5),
            "scikit-image",
            seconds(lambda: peer_frangi(green, SIGMAS, gamma=0.2), 3),
        ),
        (
            f"Exudate detector on a {SIZE}x{SIZE} image with {found.candidates.sum():,} candidate pixels",
            seconds(lambda: detector(batch), 5),
            "",
            math.nan,
        ),
    ]
