"""Naming the settings that were chosen but have no effect.

They are named and not refused, so that one command can sweep over models of different kinds.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from retinalab.imaging.recipe import Recipe
from retinalab.methods.base import Unused
from retinalab.notes import Note

log = logging.getLogger(__name__)


def warn_of_unused(chosen: Iterable[str], unused: Iterable[Unused]) -> list[Note]:
    """Log a warning of the chosen settings that have no effect, and return it as one note for each reason.

    Args:
        chosen: The dotted names of the settings and groups that the user or an experiment chose.
        unused: What the parts of a run do not read. The first entry that covers a setting gives the reason.
    """
    unused, names = list(unused), defaultdict(list)
    for key in chosen:
        for pattern, reason in unused:
            if match := re.match(rf"(?:{pattern})(?=\.|$)", key):
                names[reason].append(match[0])
                break
    texts = [f"Settings with no effect, as {why}: {', '.join(sorted(set(keys)))}." for why, keys in names.items()]
    for text in texts:
        log.warning("%s", text)
    return [Note("settings", text) for text in texts]


def unused_by_recipe(recipe: Recipe) -> Iterator[Unused]:
    """Yield the settings that this way of preparing images does not read."""
    if recipe.imf.band is None:
        yield Unused(r"imf(\.engine)?$", "imf.band is none")
    else:
        yield Unused(r"augment\.(brightness|gamma|jitter|camera)", "an IMF band has no brightness or colour")
    if recipe.geometry.widefield or recipe.geometry.disc_crops or recipe.geometry.modality == "other":
        yield Unused(r"transforms\.(crop|disc_share)", "this data has its own crop")
    elif recipe.geometry.modality == "oct":
        yield Unused(r"transforms\.disc_share", "a B-scan is not cropped round the disc")
    elif recipe.transforms.crop != "disc":
        yield Unused(r"transforms\.disc_share", "transforms.crop is not disc")
