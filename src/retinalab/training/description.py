"""What a run was, in words, for the terminal and the report."""

from typing import Any

from retinalab.datasets.base import RetinaData
from retinalab.imaging.recipe import Recipe

_GENERATED = "These images are generated. The scores show that the software runs, and say nothing about real eyes."


def describe(
    model: str, data: RetinaData, recipe: Recipe, protocol: str, notes: list[str], origin: dict[str, Any]
) -> dict[str, Any]:
    title = data.title_with_task
    versions = ", ".join(f"{name} {version}" for name, version in origin["versions"].items())
    return {
        "model": model,
        "data": title,
        "size": recipe.transforms.size,
        "generated": data.generated,
        "protocol": protocol[0].upper() + protocol[1:],
        "notes": list(dict.fromkeys([_GENERATED] * data.generated + notes)),
        "method": {
            "Data": f"{title}; fingerprint {origin['data_fingerprint'][:12]}",
            "Split": protocol[0].upper() + protocol[1:],
            "Preparation": ", ".join(_steps(recipe)),
            "Model": f"{model}; all settings are in config.yaml",
            "Software": versions,
        },
    }


def _steps(recipe: Recipe) -> list[str]:
    transforms, geometry = recipe.transforms, recipe.geometry
    crops = {"field": "cropped to the field of view", "disc": "cropped round the disc", "none": "whole frame"}
    steps = ["disc crops as supplied" if geometry.disc_crops else crops[transforms.crop]]
    if geometry.modality != "fundus":
        steps = [f"whole frame (modality {geometry.modality})"]
    if geometry.widefield:
        steps = [f"ultra-widefield ({geometry.widefield.modalities} modalities), left eyes mirrored"]
    steps.append({"rgb": "colour", "grey": "grey", "green": "green channel"}[transforms.colour])
    if transforms.even_light:
        steps.append("light evened out")
    if transforms.stretch:
        steps.append("min-max scaled")
    if transforms.clahe:
        steps.append(f"CLAHE (clip {transforms.clahe:g})")
    if recipe.imf.band:
        steps.append("modes {}-{} of a decomposition at {} px".format(*recipe.imf.band, recipe.working_size))
    return [*steps, f"{recipe.input_size} px input"]
