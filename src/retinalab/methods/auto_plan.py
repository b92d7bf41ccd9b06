"""What `model=auto` computes, from the size of the data and a budget. No clock and no label is read."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from retinalab.data.sample_table import SampleTable
from retinalab.errors import InputError
from retinalab.imaging.reading import ImageFile
from retinalab.imaging.recipe import Recipe
from retinalab.models.features.view_statistics import View
from retinalab.models.features.views import Colour, Frame
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.retfound import Retfound
from retinalab.settings import settings

# Seconds for one tile through DINOv2-S, and to prepare one image: on two cores with bf16, and on a GPU's machine.
_TILE_SECONDS = {False: 0.03, True: 0.001}
_IMAGE_SECONDS = {False: 0.03, True: 0.008}
_TRAINING_COST = 3.0  # of a step with gradients, over one without
_FINE_TUNED_FROM = 2000  # samples
_MOST_LARGE_IMAGES = 5000  # that are cached at four tiles a side only for the sake of the disc crop
_DISC_SHARE = 0.24  # of the field's width. The disc then fills the crop as it does in published crops
_COPIES = 160
_DISC_GRID = 4
_MOST_WITH_GRID = 1500  # images; the grid has so many features that a fit takes the cube of their number
_MEASURED = 25  # files


@settings
class Encoder:
    """A frozen network that a plan may use.

    Attributes:
        title: Its name in reports.
        network: Its architecture and weights.
        layers: The layers that are described. The finest tiles use the first half of them.
        cost: Of one tile, over that of DINOv2-S.
    """

    title: str
    network: Timm | Retfound
    layers: tuple[int, ...]
    cost: PositiveFloat


@settings
class AutoPlan:
    """The work that fits the budget.

    Attributes:
        size: The side of the prepared images.
        first: The cheap views, which every fold tries.
        further: The costlier views, in order. A fold tries those of the frame that it keeps, while they help.
        fine_tune: Whether a network is fine-tuned in place of all views.
        minutes: The most that this should take on the reference machine.
    """

    size: PositiveInt
    first: tuple[View, ...] = ()
    further: tuple[View, ...] = ()
    fine_tune: bool = False
    minutes: NonNegativeFloat = 0.0

    @property
    def views(self) -> tuple[View, ...]:
        return self.first + self.further

    def recipe(self, given: Recipe) -> Recipe:
        """Return the preprocessing from which all the views can be cut."""
        marked = _frames(given) == ["field", "disc"] and any(view.frame == "disc" for view in self.views)
        transforms = replace(given.transforms, size=self.size, input_size=None, mark_disc=marked)
        if marked or given.geometry.disc_crops:
            transforms = replace(transforms, disc_share=_DISC_SHARE)
        return replace(given, transforms=transforms)


def frozen_plan(
    images: int, side: int, recipe: Recipe, encoders: dict[str, Encoder], tile: int, minutes: float, on_gpu: bool
) -> AutoPlan:
    """Take views in order of their cost, each if the budget still covers it. The first is always taken.

    Args:
        images: How many there are.
        side: Their usual shorter side in pixels. Tiles never show much more than that.
        recipe: The user's preprocessing, which says what the images show.
        encoders: The frozen networks.
        tile: The side that the networks take.
        minutes: The budget.
        on_gpu: Whether the reference machine has a GPU.
    """
    frames, taken = _frames(recipe), list[View]()

    def seconds(views: list[View]) -> float:
        tiles = sum((images + min(images, copies(view))) * _cost(view, encoders[view.network]) for view in views)
        return images * _IMAGE_SECONDS[on_gpu] + tiles * _TILE_SECONDS[on_gpu]

    for view in _wanted(frames, recipe, encoders, _DISC_GRID * (images <= _MOST_WITH_GRID)):
        is_sharp = view.tiles == 1 or view.tiles * tile <= 1.5 * side
        if not taken or (is_sharp and seconds([*taken, view]) <= 60 * minutes):
            taken.append(view)
    tiles = max(view.tiles for view in taken)
    if "disc" in frames and any(view.frame == "disc" for view in taken):
        is_large = len(frames) > 1 and images <= _MOST_LARGE_IMAGES and side > 2 * tile
        tiles = max(tiles, 4 if is_large else 2)
    first, further = (tuple(view for view in taken if (view.tiles > 1) == tiled) for tiled in (False, True))
    return AutoPlan(tiles * tile, first, further, minutes=round(seconds(taken) / 60, 1))


def fine_tuning_plan(
    images: int, samples: float, side: int, cost: float, tile: int, minutes: float, on_gpu: bool, passes: int
) -> AutoPlan | None:
    """Return the plan to fine-tune, if there are enough samples and the budget covers `passes` over the images.

    A network is fine-tuned on two tiles a side or more, as at less it loses the lesions that frozen tiles show.
    """
    seconds = images * (_IMAGE_SECONDS[on_gpu] + passes * _TRAINING_COST * 4 * cost * _TILE_SECONDS[on_gpu])
    if samples < _FINE_TUNED_FROM or seconds > 60 * minutes:
        return None
    return AutoPlan(tile * (2 if 2 * tile <= 1.5 * side else 1), fine_tune=True, minutes=round(seconds / 60, 1))


def copies(view: View) -> int:
    """Return of how many of a fold's images a view also sees an altered copy. An IMF band has no colours to alter."""
    return 0 if view.colour == "band" else _COPIES // view.tiles


def usual_side(samples: SampleTable) -> int:
    """Return the median shorter side of some of the images, from their headers."""
    sides, sources = [], samples.sources
    for row in range(0, len(samples), max(len(samples) // _MEASURED, 1)):
        with suppress(InputError):  # preparing the images names all those that cannot be read
            file = ImageFile(sources[row].files[0])
            sides.append(min(file.width, file.height))
    widefield = samples.info.geometry.widefield
    side = int(np.median(sides or [0]))
    return min(side, widefield.crop or side) if widefield else side


def in_words(view: View, tile: int) -> str:
    """Name a view for the report."""
    frame = "disc crop" if view.frame == "disc" else "whole image"
    colour = {"plain": "", "even": ", even light", "standard": ", standardised", "grey": ", grey", "band": ", IMF band"}
    tiles = f" in {view.tiles**2} tiles" * (view.tiles > 1)
    return f"{frame}{colour[view.colour]}, {view.tiles * tile} px{tiles}"


def _frames(recipe: Recipe) -> list[Frame]:
    geometry, transforms = recipe.geometry, recipe.transforms
    if geometry.widefield or geometry.modality != "fundus":
        return ["field"]
    if geometry.disc_crops or transforms.crop == "disc":
        return ["disc"]
    can_mark = transforms.crop == "field" and transforms.colour == "rgb" and not recipe.imf.band
    return ["field", "disc"] if can_mark else ["field"]


def _wanted(frames: list[Frame], recipe: Recipe, encoders: dict[str, Encoder], grid: int) -> list[View]:
    """List every view that could help, the cheapest first."""
    is_lit = recipe.geometry.modality == "fundus" and not recipe.transforms.even_light
    colours: tuple[Colour, Colour, Colour] = ("plain", "even" if is_lit else "plain", "standard")
    if recipe.imf.band:
        colours = ("band", "band", "band")
    whole, tiled, disc = colours
    views = []
    for name, encoder in encoders.items():
        layers, early = encoder.layers, encoder.layers[: (len(encoder.layers) + 1) // 2]
        wanted = [
            View(name, "field", whole, layers),
            View(name, "disc", disc, layers, grid=grid),
            View(name, "field", tiled, layers, tiles=2),
            View(name, "field", tiled, early, tiles=4),
        ]
        views += [view for view in wanted if view.frame in frames]
    return sorted(views, key=lambda view: _cost(view, encoders[view.network]))


def _cost(view: View, encoder: Encoder) -> float:
    return encoder.cost * view.tiles**2 * (max(view.layers) + 1) / (max(encoder.layers) + 1)
