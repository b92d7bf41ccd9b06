"""Finished runs, read back for comparison."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.errors import InputError, listing
from retinalab.files import common_folder, flattened, relative_path
from retinalab.run_files import read_config, read_predictions_of, read_record, read_run_table
from retinalab.targets.base import Target
from retinalab.targets.kinds import target_of

# Settings that change no result.
INCIDENTAL = ("resume", "cache_dir", "data.root", "data.labels", "data.workers", "logger", "report.", "hydra")


@dataclass(frozen=True)
class FinishedRun:
    """The files of a run that a comparison needs."""

    name: str
    metrics: dict[str, Any]
    config: dict[str, Any]  # flattened
    typed: dict[str, str]  # the overrides given on its command line
    splits: pd.DataFrame
    test: pd.DataFrame
    validation: pd.DataFrame | None
    folders: tuple[Path, ...] = ()  # several, if each job of a sweep ran some of its folds

    @property
    def validation_use(self) -> tuple[str, ...]:
        """How it used its validation images. Validation scores are comparable only between runs that agree in this."""
        if not any("epoch" in fold.get("details", {}) for fold in self.metrics["folds"]):
            return ("fitted head",)
        watches = any(value for key, value in self.config.items() if key.endswith((".monitor", ".patience")))
        # A network's covariates are weighed on the validation set, so each one flatters its score there.
        return ("best epoch" if watches else "last epoch", *sorted(self.metrics.get("covariates", ())))

    @property
    def threshold_rule(self) -> tuple[str, float | None] | None:
        """How its operating point was chosen, or None if it predicts the likeliest class."""
        point = self.metrics.get("operating_point")
        return (point["rule"], point["wanted"]) if point else None

    @property
    def target(self) -> Target:
        """What the run predicts."""
        return target_of(self.test, self.metrics["ordered"])


def read_runs(paths: list[Path]) -> tuple[list[FinishedRun], list[str]]:
    """Return the runs in or directly below these folders, and notes on what was left out."""
    if not paths:
        raise InputError("Name some runs, or a sweep.")
    folders = []
    for path in paths:
        found = [path / "config.yaml"] if (path / "config.yaml").exists() else list(path.glob("*/config.yaml"))
        if not found:
            raise InputError(f"{path} is neither a run nor a sweep: it has no config.yaml, nor folders that have one.")
        folders += sorted((file.parent for file in found), key=lambda folder: (len(folder.name), folder.name))
    folders = list({folder.resolve(): folder for folder in folders}.values())
    unfinished = [folder for folder in folders if not (folder / "metrics.json").exists()]
    notes = [f"Left out, as unfinished: {listing(unfinished)}."] if unfinished else []
    if len(unfinished) == len(folders):
        raise InputError(f"No run in {listing(paths)} is finished. Finish them with `retinalab resume`.")
    finished = [folder.resolve() for folder in folders if folder not in unfinished]
    above = common_folder([folder.parent for folder in finished])
    runs = [_read(folder, relative_path(folder, above)) for folder in finished]
    return _with_folds_joined(runs), notes


def differing_settings(runs: list[FinishedRun]) -> pd.DataFrame:
    """Return a row per run with the overrides that differ, and any other setting that tells the runs apart."""
    typed = {key for run in runs for key in run.typed} - {"model"}
    table = pd.DataFrame({"model": [run.metrics["model"] for run in runs]})
    for key in sorted(typed):
        table[key] = [run.typed.get(key, _shown(run.config.get(key, "default"))) for run in runs]
    for rows in table.groupby(list(table)).indices.values():
        for key in sorted({key for row in rows for key in runs[row].config}):
            if len({str(runs[row].config.get(key)) for row in rows}) > 1:
                table[key] = [_shown(run.config.get(key, "")) for run in runs]
    return table[[key for key in table if key == "model" or table[key].nunique() > 1]]


def _shown(value: object) -> str:
    return "null" if value is None else str(value)  # as it is typed


def _read(folder: Path, name: str) -> FinishedRun:
    config = flattened(read_config(folder))
    overrides = read_record(folder / "run.json", "overrides")["overrides"]
    metrics = read_record(folder / "metrics.json", "model", "method", "pooled", "folds")
    test = read_predictions_of(folder, metrics)
    typed = dict(override.lstrip("+").partition("=")[::2] for override in overrides)
    validation = folder / "val_predictions.csv"
    return FinishedRun(
        name,
        metrics,
        {key: value for key, value in config.items() if not key.startswith(INCIDENTAL)},
        {key: value for key, value in typed.items() if not key.startswith(INCIDENTAL)},
        read_run_table(folder / "splits.csv"),
        test,
        read_run_table(validation) if validation.exists() else None,
        (folder,),
    )


def _with_folds_joined(runs: list[FinishedRun]) -> list[FinishedRun]:
    """Merge the jobs that each ran different folds of one experiment into one run."""
    alike = defaultdict(list)
    for run in runs:  # the description of the data includes its fingerprint
        alike[run.metrics["method"]["Data"], str(_without_folds(run.config))].append(run)
    joined = []
    for group in alike.values():
        folds = [fold for run in group for fold in run.test.fold.unique()]
        if len(group) == 1 or len(set(folds)) < len(folds) or any(run.validation is None for run in group):
            joined += group
            continue
        tables = {name: pd.concat([getattr(run, name) for run in group]) for name in ("splits", "test", "validation")}
        settings = {name: _without_folds(getattr(group[0], name)) for name in ("config", "typed")}
        name, folders = "+".join(run.name for run in group), tuple(run.folders[0] for run in group)
        joined.append(replace(group[0], name=name, folders=folders, **tables, **settings))
    return joined


def _without_folds(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key != "split.folds"}
