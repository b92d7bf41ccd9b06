"""Running a network on raw files in batches, while other files are being decoded."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from itertools import compress, starmap
from typing import Any

import numpy as np
import torch
from joblib import cpu_count

from retinalab.data.parallel import on_all_cores
from retinalab.errors import InputError, listing
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Recipe
from retinalab.inference.arithmetic import full_precision
from retinalab.inference.backend import Backend
from retinalab.inference.inputs import InputForm, with_dicom_eye
from retinalab.inference.preprocessed_image import PreprocessedImage, PreprocessedSample, UnlikeTraining, collate
from retinalab.inference.samples import Sample
from retinalab.models.kinds import is_built_in
from retinalab.models.network import Network

_IN_FLIGHT = 128  # photographs that all threads together may hold while they wait for their batch
_GPU_THREADS = 16  # with more, each one's share of those would be too small a batch for a GPU


def in_batches[Row](
    samples: Sequence[Sample],
    prepare: Callable[[Sample], PreprocessedSample],
    module: Callable[..., torch.Tensor],
    finish: Callable[[int, PreprocessedSample, np.ndarray], Row],
    backend: Backend,
    network: Network,
    title: str,
) -> list[Row | InputError]:
    """Take samples from their files to rows of results.

    Each thread decodes a batch, runs it and finishes its rows, so one thread's decoding overlaps another's network,
    and only rows pile up.

    Args:
        samples: The images or patients.
        prepare: Reads one of them.
        module: What is applied to the arguments from `collate`, on the backend's device.
        finish: Makes a row from a sample's place in `samples`, its prepared form, and the module's output for it.
        backend: Where and how the network runs.
        network: The network within `module`, or one of those of an ensemble.
        title: What the progress bar says.

    Returns:
        For each sample in order, its row, or the error that `prepare` or `finish` raised for it.
    """
    # Samples that are known to fail take no room in a batch.
    results: dict[int, Any] = {place: InputError(one.problem) for place, one in enumerate(samples) if one.problem}
    todo, on_cpu = [place for place in range(len(samples)) if place not in results], backend.device.type == "cpu"
    cores = cpu_count() if on_cpu else min(cpu_count(), _GPU_THREADS)
    best = backend.batch_size(network.recipe.transforms.size)
    each = math.ceil(sum(len(samples[place].items) for place in todo) / max(len(todo), 1)) or 1  # images in a sample
    size = max(min(best // each, math.ceil(len(todo) / cores), _IN_FLIGHT // cores // each), 1)
    is_shared = on_cpu and _is_thread_safe(network)  # a GPU holds one batch's memory at a time
    turn: Any = nullcontext() if is_shared else threading.Lock()

    def work(places: Sequence[int]) -> dict[int, Any]:
        found: dict[int, Any] = {place: _attempt(prepare, samples[place]) for place in places}
        if ready := {place: sample for place, sample in found.items() if isinstance(sample, PreprocessedSample)}:
            batch = collate(list(ready.values()))
            with turn:
                outputs = backend.run(module, *batch).numpy()
            for (place, sample), output in zip(ready.items(), outputs, strict=True):
                found[place] = _attempt(finish, place, sample, output)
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
    return [results[place] for place in range(len(samples))]


def preprocess(
    sample: Sample, recipe: Recipe, form: InputForm, profiles: Mapping[str, ImageProfile] | None
) -> PreprocessedSample:
    """Prepare each of a sample's eyes as `PreprocessedImage.of` does, with the eye that DICOM files name."""
    if sample.problem:
        raise InputError(sample.problem)
    sources = sample.sources if form.uses_images else []
    images = tuple(PreprocessedImage.of(with_dicom_eye(source), recipe, profiles) for source in sources)
    if (values := sample.covariates) is None:
        return PreprocessedSample(images)
    if profiles is not None and (far := form.covariates.far_from_training(values[None])):
        shown = listing(f"{name} {found[0]:g}" for name, found in far.items())
        raise UnlikeTraining(f"Far from the values that the model learned from: {shown}. Check the unit.")
    headings = (column.name for column in form.covariates.columns for _ in column.names)
    return PreprocessedSample(images, values, tuple(dict.fromkeys(compress(headings, np.isnan(values)))))


def _is_thread_safe(network: Network) -> bool:
    """Return whether threads can run the network at once without mixing up their images.

    A user's `forward` may keep its activations in attributes. So does any layer with a hook, such as those with which
    timm collects the maps of some of a U-Net's encoders.
    """
    has_hooks = any(layer._forward_hooks or layer._forward_pre_hooks for layer in network.modules())
    return is_built_in(network.spec) and not has_hooks


def _attempt[Row](work: Callable[..., Row], *arguments: Any) -> Row | InputError:
    try:
        return work(*arguments)
    except InputError as error:
        return type(error)(str(error))  # without its traceback, which holds on to the photograph
