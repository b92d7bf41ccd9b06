"""Time the curvelet transform against its peers."""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from retinalab.imaging.curvelet import Curvelet
from retinalab.process import tune_process

SIZE, SCALES, BATCH = 128, 4, 32


def seconds_per_image(transform_batch: Callable[[], object], repeats: int) -> float:
    """In CPU time over all threads, so that neither side gains by using more cores."""
    return min(timeit.repeat(transform_batch, timer=time.process_time, repeat=repeats, number=1)) / BATCH


def one_by_one(transform: Callable[[np.ndarray], object], images: np.ndarray) -> None:
    for image in images:
        transform(image)


def rows() -> list[tuple[str, float, str, float]]:
    """(what, our seconds, peer, peer's seconds). Building the windows is timed on neither side."""
    from curvelets.numpy import UDCT
    from curvepy.curvepy import CurveletFrequencyGrid

    tune_process()  # as the commands do
    torch.set_num_threads(1)  # the peers use one
    images = np.random.default_rng(0).random((BATCH, SIZE, SIZE), dtype=np.float32)
    peers = {
        # With a wavelet at the finest scale, like ours.
        "curvelets": UDCT(shape=(SIZE, SIZE), num_scales=SCALES, high_frequency_mode="wavelet").forward,
        "curvepy-fdct": CurveletFrequencyGrid(SIZE, SIZE, SCALES).forward_transform,
    }
    ours = seconds_per_image(partial(Curvelet(SIZE, SIZE, SCALES), torch.from_numpy(images)), repeats=20)
    what = f"Curvelet transform of a {SIZE}x{SIZE} image, in a batch of {BATCH}"
    return [
        (what, ours, name, seconds_per_image(partial(one_by_one, transform, images), repeats=3))
        for name, transform in peers.items()
    ]
