"""The features of raw image files, from a trained run or a pretrained network."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.tables import write_table
from retinalab.errors import InputError
from retinalab.imaging.image_profile import ImageProfile
from retinalab.inference.backend import AUTO, Backend
from retinalab.inference.batching import in_batches, preprocess
from retinalab.inference.inputs import InputForm, Item
from retinalab.inference.predictor import OK, failure, file_columns
from retinalab.inference.preprocessed_image import PreprocessedSample
from retinalab.inference.samples import by_image
from retinalab.models.network import Network

SUFFIXES = (".parquet", ".csv", ".npz")
_FEATURE = "feature_"


def embed_items(
    network: Network,
    items: Sequence[Item],
    profiles: Mapping[str, ImageProfile] | None,
    device: str = AUTO,
    precision: str = AUTO,
) -> pd.DataFrame:
    """Compute the features of each item.

    Args:
        network: The network, whose recipe prepares the images.
        items: The images.
        profiles: As for `PreprocessedImage.of`; None turns the checks off.
        device, precision: Where and how the network runs, as for `Backend.named`.

    Returns:
        A row for each item, in order: its files, `status`, `reason` and `feature_0` onwards, as float32. The features
        of an image that cannot be used are NaN.
    """
    if not network.spec.uses_images:
        raise InputError("This model sees covariates alone, so it has no features of images.")
    recipe, backend = network.recipe, Backend.named(device, precision).suited_to(network)
    network.to(backend.device).eval()
    width = backend.run(network.embed, network.example(1)).shape[1]
    features = np.full((len(items), width), np.nan, np.float32)

    def finish(place: int, sample: PreprocessedSample, output: np.ndarray) -> dict[str, Any]:
        features[place] = output
        return {"status": OK, "reason": ""}

    prepare = partial(preprocess, recipe=recipe, form=InputForm(recipe.geometry), profiles=profiles)
    results = in_batches(
        by_image(items), prepare, lambda images, *_: network.embed(images), finish, backend, network, "Embedding"
    )
    rows = [
        file_columns([item.source], recipe.geometry) | (failure(row) if isinstance(row, InputError) else row)
        for item, row in zip(items, results, strict=True)
    ]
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
