"""Running a network on raw files in batches, while other files are being decoded."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from itertools import starmap
from typing import Any

import numpy as np
import torch
from joblib import cpu_count

from retinalab.data.parallel import on_all_cores
from retinalab.errors import InputError
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import Backend, full_precision
from retinalab.inference.inputs import Item, with_dicom_eye
from retinalab.inference.preprocessed_image import PreprocessedImage

_IN_FLIGHT = 128  # photographs that all threads together may hold while they wait for their batch


def in_batches[Row](
    items: Sequence[Item],
    prepare: Callable[[Item], PreprocessedImage],
    module: Callable[[torch.Tensor], torch.Tensor],
    finish: Callable[[int, PreprocessedImage, np.ndarray], Row],
    backend: Backend,
    side: int,
    title: str,
) -> list[Row | InputError]:
    """Take images from their files to rows of results.

    Each thread decodes a batch, runs it and finishes its rows, so one thread's decoding overlaps another's network,
    and only rows pile up.

    Args:
        items: The images.
        prepare: Reads one of them.
        module: The network, on the backend's device.
        finish: Makes a row from an item's place in `items`, its image, and the network's output for it.
        backend: Where and how the network runs.
        side: The side of the prepared images in pixels.
        title: What the progress bar says.

    Returns:
        For each image in order, its row, or the error that `prepare` or `finish` raised for it.
    """
    # Items that are known to fail take no room in a batch.
    results: dict[int, Any] = {place: InputError(item.problem) for place, item in enumerate(items) if item.problem}
    todo, cores = [place for place in range(len(items)) if place not in results], cpu_count()
    size = max(min(backend.batch_size(side), math.ceil(len(todo) / cores), _IN_FLIGHT // cores), 1)
    device: Any = nullcontext() if backend.device.type == "cpu" else threading.Lock()  # one batch's memory at a time

    def work(places: Sequence[int]) -> dict[int, Any]:
        found: dict[int, Any] = {place: _attempt(prepare, items[place]) for place in places}
        if images := {place: image for place, image in found.items() if isinstance(image, PreprocessedImage)}:
            batch = torch.from_numpy(np.stack([image.levels for image in images.values()])).permute(0, 3, 1, 2).float()
            with device:
                outputs = backend.run(module, batch).numpy()
            for (place, image), output in zip(images.items(), outputs, strict=True):
                found[place] = _attempt(finish, place, image, output)
        return found

    batches, threads = [(todo[start : start + size],) for start in range(0, len(todo), size)], torch.get_num_threads()
    torch.set_num_threads(max(threads // max(len(batches), 1), 1))
    try:
        with full_precision():  # its switches are global, so the threads must all find them set
            for found in (
                on_all_cores(work, batches, title, unit="batch") if len(batches) > 1 else starmap(work, batches)
            ):
                results |= found
    finally:
        torch.set_num_threads(threads)
    return [results[place] for place in range(len(items))]


def preprocess(item: Item, recipe: Recipe, profiles: Mapping[str, ImageProfile] | None) -> PreprocessedImage:
    """Prepare an item's files as `PreprocessedImage.of` does, with the eye that DICOM files name."""
    return PreprocessedImage.of(with_dicom_eye(item.source), recipe, profiles)


def _attempt[Row](work: Callable[..., Row], *arguments: Any) -> Row | InputError:
    try:
        return work(*arguments)
    except InputError as error:
        return type(error)(str(error))  # without its traceback, which holds on to the photograph
