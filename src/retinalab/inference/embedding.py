"""The features of raw image files, from a trained run or a pretrained network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from retinalab.data.parallel import on_all_cores
from retinalab.data.tables import write_table
from retinalab.errors import InputError
from retinalab.imaging.image_profile import ImageProfile
from retinalab.inference.inputs import Item, with_dicom_eye
from retinalab.inference.predictor import OK, failure, file_columns
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.scoring import full_precision, usable_device
from retinalab.models.network import Network

SUFFIXES = (".parquet", ".csv", ".npz")
_FEATURE = "feature_"
_CHUNK = 64  # images decoded at a time
_BATCH_PIXELS = 8 * 224**2  # larger batches are no faster on a CPU


def embed_items(
    network: Network, items: Sequence[Item], profiles: Mapping[str, ImageProfile] | None, device: str = "cpu"
) -> pd.DataFrame:
    """Compute the features of each item.

    Args:
        network: The network, whose recipe prepares the images.
        items: The images.
        profiles: As for `PreprocessedImage.of`; None turns the checks off.
        device: Where the network runs.

    Returns:
        A row for each item, in order: its files, `status`, `reason` and `feature_0` onwards, as float32. The features
        of an image that cannot be used are NaN.
    """
    recipe, place = network.recipe, usable_device(device)
    batch_size = max(_BATCH_PIXELS // recipe.transforms.size**2, 1)

    def prepare(item: Item) -> tuple[dict[str, Any], torch.Tensor | None]:
        row = file_columns(item.source, recipe.geometry)
        try:
            if item.problem:
                raise InputError(item.problem)
            image = PreprocessedImage.of(with_dicom_eye(item.source), recipe, profiles)
        except InputError as error:
            return row | failure(error), None
        return row | {"status": OK, "reason": ""}, image.batch()

    rows: list[dict[str, Any]] = []
    bar = tqdm(None, "Embedding", len(items), leave=False, unit="image", disable=None)
    with torch.no_grad(), full_precision(), bar:
        width = network.to(place).eval().embed(network.example(1).to(place)).shape[1]
        features = np.full((len(items), width), np.nan, np.float32)
        for start in range(0, len(items), _CHUNK):
            prepared = list(on_all_cores(prepare, [(item,) for item in items[start : start + _CHUNK]], "Reading"))
            rows += [row for row, _ in prepared]
            if images := {start + n: image for n, (_, image) in enumerate(prepared) if image is not None}:
                batches = torch.cat(list(images.values())).split(batch_size)
                features[list(images)] = torch.cat([network.embed(batch.to(place)).cpu() for batch in batches]).numpy()
            bar.update(len(prepared))
    columns = [*(role.name for role in recipe.geometry.roles), "status", "reason"]
    return pd.DataFrame(rows, columns=columns).join(pd.DataFrame(features, copy=False).add_prefix(_FEATURE))


def write_features(path: Path, table: pd.DataFrame) -> None:
    """Write a table from `embed_items` in the format of the path's suffix. In .npz, `features` is one matrix."""
    match path.suffix.lower():
        case ".parquet":
            table.to_parquet(path, index=False)
        case ".csv":
            write_table(path, table)
        case _:
            text: dict[str, Any] = {name: table[name].to_numpy(str) for name in table if not name.startswith(_FEATURE)}
            with path.open("wb") as file:
                np.savez(file, features=table.drop(columns=list(text)).to_numpy(), **text)
