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
from retinalab.inference.arithmetic import full_precision
from retinalab.inference.backend import Backend
from retinalab.inference.inputs import Item, with_dicom_eye
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.models.kinds import is_built_in
from retinalab.models.network import Network

_IN_FLIGHT = 128  # photographs that all threads together may hold while they wait for their batch
_GPU_THREADS = 16  # with more, each one's share of those would be too small a batch for a GPU


def in_batches[Row](
    items: Sequence[Item],
    prepare: Callable[[Item], PreprocessedImage],
    module: Callable[[torch.Tensor], torch.Tensor],
    finish: Callable[[int, PreprocessedImage, np.ndarray], Row],
    backend: Backend,
    network: Network,
    title: str,
) -> list[Row | InputError]:
    """Take images from their files to rows of results.

    Each thread decodes a batch, runs it and finishes its rows, so one thread's decoding overlaps another's network,
    and only rows pile up.

    Args:
        items: The images.
        prepare: Reads one of them.
        module: What is applied to a batch, on the backend's device.
        finish: Makes a row from an item's place in `items`, its image, and the network's output for it.
        backend: Where and how the network runs.
        network: The network within `module`, or one of those of an ensemble.
        title: What the progress bar says.

    Returns:
        For each image in order, its row, or the error that `prepare` or `finish` raised for it.
    """
    # Items that are known to fail take no room in a batch.
    results: dict[int, Any] = {place: InputError(item.problem) for place, item in enumerate(items) if item.problem}
    todo, on_cpu = [place for place in range(len(items)) if place not in results], backend.device.type == "cpu"
    cores = cpu_count() if on_cpu else min(cpu_count(), _GPU_THREADS)
    best = backend.batch_size(network.recipe.transforms.size)
    size = max(min(best, math.ceil(len(todo) / cores), _IN_FLIGHT // cores), 1)
    is_shared = on_cpu and _is_thread_safe(network)  # a GPU holds one batch's memory at a time
    turn: Any = nullcontext() if is_shared else threading.Lock()

    def work(places: Sequence[int]) -> dict[int, Any]:
        found: dict[int, Any] = {place: _attempt(prepare, items[place]) for place in places}
        if images := {place: image for place, image in found.items() if isinstance(image, PreprocessedImage)}:
            batch = torch.from_numpy(np.stack([image.levels for image in images.values()])).permute(0, 3, 1, 2).float()
            with turn:
                outputs = backend.run(module, batch).numpy()
            for (place, image), output in zip(images.items(), outputs, strict=True):
                found[place] = _attempt(finish, place, image, output)
        return found

    batches, threads = [(todo[start : start + size],) for start in range(0, len(todo), size)], torch.get_num_threads()
    torch.set_num_threads(max(threads // max(len(batches), 1), 1) if is_shared else threads)
    try:
        with full_precision():  # its switches are global, so the threads must all find them set
            in_parallel = on_all_cores(work, batches, title, unit="batch", workers=cores)
            for found in in_parallel if len(batches) > 1 else starmap(work, batches):
                results |= found
    finally:
        torch.set_num_threads(threads)
    return [results[place] for place in range(len(items))]


def preprocess(item: Item, recipe: Recipe, profiles: Mapping[str, ImageProfile] | None) -> PreprocessedImage:
    """Prepare an item's files as `PreprocessedImage.of` does, with the eye that DICOM files name."""
    return PreprocessedImage.of(with_dicom_eye(item.source), recipe, profiles)


def _is_thread_safe(network: Network) -> bool:
    """Return whether threads can run the network at once without mixing up their images.

    A user's `forward` may keep its activations in attributes. So does timm's wrapper for some of a U-Net's encoders.
    """
    return is_built_in(network.spec) and all(type(each).__name__ != "FeatureHookNet" for each in network.modules())


def _attempt[Row](work: Callable[..., Row], *arguments: Any) -> Row | InputError:
    try:
        return work(*arguments)
    except InputError as error:
        return type(error)(str(error))  # without its traceback, which holds on to the photograph
