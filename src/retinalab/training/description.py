"""What a run was, in words, for the terminal and the report."""

from collections import Counter
from typing import Any

import pandas as pd

from retinalab.data.plan import Plan
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import SampleTable
from retinalab.imaging.recipe import Recipe
from retinalab.reporting.results import study_of
from retinalab.reporting.wording import capitalised
from retinalab.targets.kinds import is_reserved


def describe(model: str, data: PreparedData, plan: Plan, provenance: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of metrics.json that say what was trained on what, who was studied, and how."""
    samples, recipe, protocol = data.samples, data.images.recipe, capitalised(plan.description)
    title, studied = samples.info.title, _with_characteristics(samples).iloc[plan.rows]
    excluded = [*samples.excluded, *Counter(reason for _, reason in plan.left_out(samples)).items()]
    versions = ", ".join(f"{name} {version}" for name, version in provenance["versions"].items())
    return {
        "model": model,
        "data": title,
        "size": recipe.transforms.size,
        "generated": samples.info.generated,
        "modality": recipe.geometry.modality,
        "covariates": list(samples.info.covariates.headings),
        "protocol": protocol,
        "split_column": plan.column,
        **study_of(studied, plan.table(samples), samples.target, has_patient_ids(samples), excluded, samples.info.unit),
        "method": {
            "Data": f"{title}; fingerprint {provenance['data_fingerprint'][:12]}",
            "Split": protocol,
            "Preparation": ", ".join(_steps(recipe)),
            "Model": f"{model}; all settings are in config.yaml",
            "Software": versions,
        },
    }


def has_patient_ids(samples: SampleTable) -> bool:
    """Return whether the data named any patient, so that patients can be counted."""
    return bool((samples.table.given_patient != "").any())


def _with_characteristics(samples: SampleTable) -> pd.DataFrame:
    """Return each sample's id, patient and label, with the columns that Table 1 may summarise."""
    own = samples.other_columns().rename(columns=lambda heading: f"data_{heading}" if is_reserved(heading) else heading)
    ours = dict(samples.table[["id", "patient", "label", "eye"]].items())
    if samples.info.unit == "patient":  # those who share a copied image are still scored apart
        ours["patient"] = samples.sample_ids
    return pd.DataFrame(ours | dict(own.items()))


def _steps(recipe: Recipe) -> list[str]:
    transforms, geometry = recipe.transforms, recipe.geometry
    crops = {"field": "cropped to the field of view", "disc": "cropped round the disc", "none": "whole frame"}
    steps = ["disc crops as supplied" if geometry.disc_crops else crops[transforms.crop]]
    if geometry.modality != "fundus":
        steps = [f"whole frame (modality {geometry.modality})"]
    if geometry.widefield:
        steps = [f"ultra-widefield ({geometry.widefield.modalities} modalities), left eyes mirrored"]
    if geometry.modality == "oct":
        cut = "whole B-scan" if transforms.crop == "none" else "B-scan cropped to the rows of the retina"
        cut += " (without any infrared picture beside it)" * (transforms.crop != "none")
        steps = [cut, "levels scaled from the noise floor to the brightest layer (negatives inverted, colours kept)"]
    else:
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
