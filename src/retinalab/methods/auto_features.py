"""The cached features of each view. A view is computed when a fold first asks for it, and all runs share it."""

import hashlib
import logging
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from tqdm import tqdm

from retinalab.data.cache_folders import cache_folder
from retinalab.data.loaders import ordered_loader
from retinalab.data.prepared import LoaderConfig, PreparedData
from retinalab.data.store import Store, reserve
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import Backend
from retinalab.methods.auto_plan import copies, in_words
from retinalab.models.features.cameras import as_by_another_camera
from retinalab.models.features.view_statistics import View, ViewNetwork, ViewStatistics
from retinalab.models.network import FrozenNetwork

log = logging.getLogger(__name__)


class ViewFeatures:
    """The frozen networks of a plan, built once, and their features of any of its views."""

    def __init__(self, architecture: ViewStatistics, recipe: Recipe) -> None:
        torch.manual_seed(0)  # whatever it does not load is the same in every process and run
        self._architecture, self.network = architecture, FrozenNetwork(architecture, recipe)
        assert isinstance(self.network.body, ViewNetwork)
        self._body = self.network.body
        self._digests = {name: _digest(network) for name, network in self._body.networks.items()}
        self._widths: dict[View, list[int]] = {}

    def network_of(self, views: list[View]) -> FrozenNetwork:
        """Return a network that computes only these views. It shares this one's weights."""
        network = copy(self.network)
        network._modules = {**network._modules, "body": ViewNetwork(dict(self._body.networks), tuple(views))}
        network.spec = replace(self._architecture.spec(), views=tuple(views))
        return network

    def widths(self, view: View) -> list[int]:
        """Return how many features each of a view's layers has."""
        if view not in self._widths:
            self._widths[view] = self._body.widths(view)
        return self._widths[view]

    def of_samples(self, view: View, data: PreparedData, rows: np.ndarray, backend: Backend) -> np.ndarray:
        """Return the mean features of the images of each sample among `rows`, (samples, features)."""
        store, index = self.filled(view, data, rows, backend), data.samples.sample_index(rows)
        counts = np.bincount(index).tolist()
        features = np.zeros((len(counts), *store.shape), np.float32)
        for place, row in zip(index, rows, strict=True):
            features[place] += store.read(data.images.keys[row]) / counts[place]
        return features

    def changes(
        self, view: View, data: PreparedData, rows: np.ndarray, backend: Backend
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what another camera would add to the features of a few rows, (copies, features), and those rows."""
        keys = data.images.keys
        # The keys are hashes, so these are a random few, which other folds mostly share.
        rows = np.array(sorted(rows, key=keys.__getitem__)[: copies(view)], int)
        original, altered = (self.filled(view, data, rows, backend, each) for each in (False, True))
        changes = [altered.read(keys[row]) - original.read(keys[row]) for row in rows]
        return np.array(changes, np.float32).reshape(len(rows), *original.shape), rows

    def filled(
        self, view: View, data: PreparedData, rows: np.ndarray, backend: Backend, altered: bool = False
    ) -> Store:
        """Return the cache of a view's features, or of its altered copies', after computing those that `rows` lack."""
        images, tile = data.images, self._architecture.tile
        made_by = (self._architecture.networks[view.network].spec(), self._digests[view.network], tile)
        settings = (images.store.folder.name, made_by, replace(view, network=""), altered)
        folder = cache_folder(images.cache_dir, "features", (*settings, backend.precision, backend.exact))
        store = Store(folder, (sum(self.widths(view)),), "float32")
        if not (todo := [row for row in rows if not store.has(images.keys[row])]):
            return store
        reserve({store: len(todo)})
        what = "altered copies" if altered else "images"
        log.info("Computing the features of %d %s: %s.", len(todo), what, in_words(view, tile))
        self.network.to(backend.device)
        batched = replace(data, loader=LoaderConfig(backend.batch_size(view.tiles * tile)))
        with tqdm(None, "Features", len(todo), leave=False, disable=None) as bar:
            for batch in ordered_loader(batched, np.array(todo), by_image=True):
                keys = [images.keys[row] for row in batch.rows.tolist()]
                found = backend.run(partial(self._describe, view, keys if altered else []), batch.images)
                for key, features in zip(keys, found.numpy(), strict=True):
                    store.write(key, features)
                bar.update(len(keys))
        return store

    def _describe(self, view: View, altered: list[str], images: torch.Tensor) -> torch.Tensor:
        alter = partial(as_by_another_camera, seeds=[int(key, 16) for key in altered]) if altered else None
        return self._body.describe(view, self.network.normalise(images), alter)


def _digest(network: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()
