"""From full-size files to training batches, on one core, beside PIL with timm's training transform."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import joblib
import numpy as np
import torch
from common import Row, best_of, photographs
from loops import plain_transform
from PIL import Image

from retinalab.data.augment import Augment
from retinalab.data.batches import Batches, EpochSampler
from retinalab.data.prepared import PreparedData, prepare
from retinalab.datasets.own_folders import OwnFolders
from retinalab.imaging.capture import Photograph
from retinalab.imaging.disc import SEARCH_SIDE, locate_disc
from retinalab.imaging.fov import field_of_view
from retinalab.imaging.recipe import Recipe

COUNT = 32
STANDARD = Augment(
    rotation=15, scale=0.1, shift=0.05, flip_horizontal=0.5, flip_vertical=0.5, brightness=0.1, contrast=0.15
)


def rows() -> Iterator[Row]:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, joblib.parallel_config("sequential"):
        paths, transform = photographs(Path(scratch, "data"), COUNT), plain_transform()
        peer = (
            "PIL and timm's transform",
            best_of(lambda: [transform(Image.open(p).convert("RGB")) for p in paths], 2) / COUNT,
        )
        dataset = OwnFolders(root=Path(scratch, "data"))

        def first_pass() -> PreparedData:
            cache = Path(tempfile.mkdtemp(dir=scratch))
            return prepare(dataset.sample_table(cache), Recipe(), cache, np.arange(COUNT))

        yield (
            "First pass over a 12-megapixel JPEG: hash, decode, sign, crop, store",
            best_of(first_pass, 3) / COUNT,
            *peer,
        )
        data = first_pass()
        batches = Batches(data.images, data.targets, np.arange(COUNT), STANDARD)
        draws = EpochSampler(COUNT, 32, 0, None)
        yield "Each later epoch, augmented", best_of(lambda: [batches[batch] for batch in draws], 10) / COUNT, *peer
        views = [(view := Photograph(path).overview(SEARCH_SIDE), field_of_view(view)) for path in paths]
        yield "Locating the disc", best_of(lambda: [locate_disc(*view) for view in views], 2) / COUNT, "", math.nan
