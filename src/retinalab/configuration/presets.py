"""The defaults that follow from the data: a segmenter's preset, and the augmentation of B-scans."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from retinalab.configuration.composing import Job
from retinalab.configuration.overrides import key_of

if TYPE_CHECKING:
    from retinalab.datasets.base import RetinaData

log = logging.getLogger(__name__)
_PRESETS = {"disc": {"disc", "cup"}, "vessels": {"vessels", "artery", "vein"}}
_FOR_PHOTOGRAPHS = ("standard", "geometric", "patches")


def with_presets(job: Job, data: RetinaData) -> Job:
    """Return the job with the choices of `preset` and `augment` that suit the data, unless the user has made them."""
    from retinalab.targets.masks import Masks

    state, geometry = job.hydra, data.geometry
    choices, wanted = state.runtime.choices, {}
    if choices.get("preset") == "lesions" and geometry.modality == "fundus" and not geometry.widefield:
        structures = set(data.reader.structures_in(data.reader.choose_task(Masks)))
        if name := next((name for name, known in _PRESETS.items() if structures <= known), None):
            wanted["preset"] = name
    if geometry.modality == "oct" and choices.get("augment") in _FOR_PHOTOGRAPHS and not choices.get("experiment"):
        wanted["augment"] = "oct"
    typed = set(map(key_of, state.overrides.task))
    if not (added := [f"{group}={name}" for group, name in wanted.items() if group not in typed]):
        return job
    log.info("Using %s for this data.", added[0])
    return replace(job, config=job.compose([*state.overrides.task, *added]))
