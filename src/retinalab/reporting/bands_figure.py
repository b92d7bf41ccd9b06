"""A figure of one image at each stage of the IMF filter."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from retinalab.data.augment import Augment
from retinalab.errors import InputError
from retinalab.imaging.capture import Photograph
from retinalab.imaging.recipe import Recipe, grey_levels
from retinalab.imaging.source import Source
from retinalab.outputs import Outputs

_COLUMNS = 4
_FORMATS = (".png", ".jpg", ".jpeg", ".pdf", ".svg", ".tif", ".tiff")


def draw_bands(image: Path, recipe: Recipe, augment: Augment, out: Path) -> None:
    """Draw an image, its modes, the kept band and augmented copies to `out`, a new file or an earlier drawing."""
    if out.suffix.lower() not in _FORMATS or out.resolve() == image.resolve():
        raise InputError(f"Cannot draw to {out}. Give --out a new file's name that ends in .png, .jpg, .pdf or .svg.")
    outputs = Outputs()
    outputs.check([out], [image])
    view, size, band = recipe.view(Source(image)), recipe.working_size, recipe.imf.band
    try:
        kept = grey_levels(recipe.finish(view.pixels))
    except InputError as error:
        raise InputError(f"{image}: {error}") from error
    count = max(band[1] if band else 0, 5)
    channels = [recipe.imf.layers(channel, view.inside, count) for channel in np.moveaxis(view.pixels, 2, 0)]
    panels = {"Original": view.window.read(Photograph(image), size), f"Prepared, {size} px": view.pixels}
    for index in range(min(map(len, channels)) - 1):
        mark = " (kept)" if band and band[0] <= index + 1 <= band[1] else ""
        panels[f"Mode {index + 1}{mark}"] = _visible(np.dstack([layers[index] for layers in channels]))
    panels["Residue"] = np.dstack([layers[-1] for layers in channels]).clip(0, 255).astype(np.uint8)
    panels[f"Model input: {'modes {}-{}'.format(*band) if band else 'no band'}"] = _visible(kept)
    augment = replace(augment, probability=1.0)  # an unchanged copy would show nothing
    copies = 3 + -(len(panels) + 3) % _COLUMNS
    panels |= {f"Augmented copy {n + 1}": _visible(augment(kept, n), like=kept) for n in range(copies)}

    rows = math.ceil(len(panels) / _COLUMNS)
    figure = Figure(figsize=(3 * _COLUMNS, 3.2 * rows), layout="constrained")
    for axes, (title, pixels) in zip(figure.subplots(rows, _COLUMNS).flat, panels.items(), strict=True):
        axes.imshow(pixels, cmap="gray", vmin=0, vmax=255)
        axes.set_title(title)
        axes.set_axis_off()
    with outputs.replacing(out) as scratch:
        figure.savefig(scratch, dpi=120)


def _visible(values: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """Scale signed values to uint8 with zero at mid-grey, using the range of `like` or else their own."""
    if values.dtype == np.uint8:
        return values
    reach = np.quantile(np.abs(values if like is None else like), 0.995) or 1
    return (127.5 + 127.5 * values / reach).clip(0, 255).astype(np.uint8)
