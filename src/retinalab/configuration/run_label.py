"""A name for a job that tells it from the others of its sweep, and is safe to send."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode

from retinalab.configuration.composing import Job
from retinalab.configuration.overrides import key_of, protect
from retinalab.files import flattened

_LONGEST = 100  # W&B takes 128 characters, and the run's id and the fold's name are added


def run_label(job: Job, config: dict[str, Any], named_by: Sequence[str]) -> str:
    """Return a label such as `lightcnn-demo-imf.band=3-5`.

    Args:
        job: The job.
        config: Its resolved settings.
        named_by: The groups whose choices begin the label. The swept settings follow; the job's number stands in for
            those that are private or too long.
    """
    from retinalab.training.shareable import shareable

    choices = job.hydra.runtime.choices
    label = "-".join(str(choices[group]).strip("_") for group in named_by)
    safe = flattened(shareable(config)) | dict(choices)
    swept = [key for key in _swept(job) if key not in named_by]
    shown = [f"{key}={_short(safe[key])}" for key in swept if key in safe]
    while shown and len("-".join([label, *shown])) > _LONGEST:
        shown.pop()
    return "-".join([label, *shown, *([f"job={job.hydra.job.num}"] if len(shown) < len(swept) else [])])


def _swept(job: Job) -> list[str]:
    """List the settings that differ between jobs: all of this job's, but those that were typed with one value."""
    if job.hydra.mode != RunMode.MULTIRUN:
        return []
    own = list(dict.fromkeys(map(key_of, job.hydra.overrides.task)))
    typed = [protect(word, sweep=True) for word in (job.command or {}).get("arguments", ()) if key_of(word) in own]
    parsed = OverridesParser.create().parse_overrides(typed)
    fixed = {key_of(word) for word, override in zip(typed, parsed, strict=True) if not override.is_sweep_override()}
    return [key for key in own if key not in fixed]


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "null" if value is None else str(value).replace(" ", "")
