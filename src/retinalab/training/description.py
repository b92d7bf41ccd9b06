"""What a run was, in words, for the terminal and the report."""

from typing import Any

from retinalab.data.prepared import PreparedData
from retinalab.imaging.recipe import Recipe


def describe(model: str, data: PreparedData, protocol: str, provenance: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of metrics.json that say what was trained on what, and how."""
    title, recipe = data.samples.info.title, data.images.recipe
    versions = ", ".join(f"{name} {version}" for name, version in provenance["versions"].items())
    return {
        "model": model,
        "data": title,
        "size": recipe.transforms.size,
        "generated": data.samples.info.generated,
        "protocol": protocol[0].upper() + protocol[1:],
        "method": {
            "Data": f"{title}; fingerprint {provenance['data_fingerprint'][:12]}",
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
