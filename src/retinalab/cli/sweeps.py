"""What a sweep adds to its jobs: the direction of the search, and a ranking at the end."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from retinalab.errors import InputError
from retinalab.process import has_nonzero_rank

log = logging.getLogger(__name__)
_started: list[Path] = []


class SweepStart(Callback):
    """Hydra calls this before a sweep. It records the sweep's folder."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        _started.append(Path(config.hydra.sweep.dir).absolute())


def with_direction(arguments: list[str]) -> list[str]:
    """Make Optuna maximise, as its own default is to minimise."""
    if "hydra/sweeper=optuna" in arguments and not any(
        word.startswith("hydra.sweeper.direction=") for word in arguments
    ):
        return [*arguments, "hydra.sweeper.direction=maximize"]
    return arguments


def check_direction(state: Any) -> None:
    """Refuse a sweeper that would look for the lowest validation score."""
    if str(state.sweeper.get("direction", "")).endswith("minimize"):
        raise InputError(
            "A job returns its validation score, or minus its error for a number. Set hydra.sweeper.direction=maximize."
        )


@contextmanager
def ranking_afterwards() -> Iterator[None]:
    """Print the ranking of a sweep that ran within the block, also if some of its jobs failed."""
    _started.clear()
    try:
        yield
    except Exception:
        _print_ranking()
        raise
    _print_ranking()


def _print_ranking() -> None:
    if not _started or has_nonzero_rank() or len(list(_started[0].glob("*/metrics.json"))) < 2:
        return
    from retinalab.evaluation.comparison import compare_folders
    from retinalab.reporting.comparison import print_comparison

    try:
        print_comparison(compare_folders(_started[:1], paired=None))
        print(f"Sweep: {_started[0]}", flush=True)
    except InputError as error:
        log.warning("The sweep's jobs cannot be ranked together. %s", error)
