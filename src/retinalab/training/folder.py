"""The run folder: claiming it, what is recorded of the run's origin, and each fold's files."""

import json
import platform
import subprocess
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from retinalab.data.digests import file_digest, text_digest
from retinalab.data.manifest import TrainingManifest
from retinalab.data.splits import Fold
from retinalab.data.tables import write_table
from retinalab.errors import InputError, listing
from retinalab.evaluation.predictions import read_predictions
from retinalab.evaluation.runs import INCIDENTAL
from retinalab.files import flattened, write_json, write_text
from retinalab.inference.saved import FORMAT, save_model
from retinalab.methods.base import FoldResult
from retinalab.run_files import read_config, read_record, reading
from retinalab.targets.label_scheme import LabelScheme

SEEN = "seen.safetensors"
_PACKAGES = (
    "retinalab",
    "torch",
    "pytorch-lightning",
    "timm",
    "numpy",
    "scikit-learn",
    "pillow",
    "albumentations",
)
_UNCHECKED = (*INCIDENTAL, "split._target_", "split.n_folds")  # the folds themselves are compared
_RESULTS = ("config.yaml", "splits.csv", "predictions.csv", "metrics.json", "report.html", "fold_0")


@dataclass(frozen=True)
class Invocation:
    """How a run was asked for."""

    config: dict[str, Any]
    label: str  # names the model and the data in words of ours, which are safe to send
    overrides: list[str]  # this job's own
    command: dict[str, Any] | None  # what `retinalab resume` runs again
    chosen: list[str] = field(default_factory=list)  # the settings that the user or an experiment chose
    unread: list[str] = field(default_factory=list)  # the groups that no other part of the config refers to


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes out. The system lifts the lock if this one is killed."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is at work in {self.path}. Wait, or choose another hydra.run.dir.") from None
        try:
            yield
        finally:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()

    def check_free(self, config: dict[str, Any], resume: bool) -> None:
        if resume and (self.path / "config.yaml").exists():
            then, now = flattened(read_config(self.path)), flattened(config)
            changed = sorted(k for k in then | now if then.get(k) != now.get(k) and not k.startswith(_UNCHECKED))
            if changed:
                changes = listing(f"{key} was {then.get(key)}, now {now.get(key)}" for key in changed)
                raise InputError(f"{self.path} was started with other settings ({changes}). Start a new run for these.")
        elif any((self.path / name).exists() for name in _RESULTS):
            raise InputError(
                f"{self.path} already holds a run. Choose another hydra.run.dir or, if it is unfinished, "
                "go on with `retinalab resume`."
            )

    def begin(
        self, invocation: Invocation, fingerprint: str, splits: pd.DataFrame, weights: Sequence[Path] = ()
    ) -> None:
        """Record how the run starts or, if it has begun before, make sure that it is still the same run.

        `weights` are the files of starting weights that the folds still to be fitted will load.
        """
        for leftover in self.path.rglob(".partial-*"):
            leftover.unlink()
        folds = text_digest(splits.to_csv(index=False, lineterminator="\n"))
        digests = [file_digest(file) for file in weights]
        if (self.path / "config.yaml").exists():
            if (self.origin["data_fingerprint"], self.origin["folds_fingerprint"]) != (fingerprint, folds):
                raise InputError(
                    f"The images, labels or folds have changed since {self.path} was started. Start a new run."
                )
            # Runs of release 0.1.0 have no digests.
            for file, now, then in zip(weights, digests, self.origin.get("weights_digests", ()), strict=False):
                if now != then:
                    raise InputError(
                        f"The weights in {file} have changed since {self.path} was started. "
                        "Put the earlier file back, or start a new run."
                    )
        else:
            self._record(invocation, fingerprint, folds, digests)
        write_table(self.path / "splits.csv", splits)

    def _record(self, invocation: Invocation, fingerprint: str, folds: str, weights: list[str]) -> None:
        origin = {
            "format": FORMAT,
            "group": f"{invocation.label}-{uuid.uuid4().hex[:8]}",
            "data_fingerprint": fingerprint,
            "folds_fingerprint": folds,
            "weights_digests": weights,
            "git_commit": _git_commit(),
            "versions": {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES},
            "overrides": invocation.overrides,
            "command": invocation.command,
        }
        write_json(self.path / "run.json", origin)
        write_text(self.path / "config.yaml", yaml.safe_dump(invocation.config, sort_keys=False, allow_unicode=True))

    @property
    def origin(self) -> dict[str, Any]:
        return read_record(self.path / "run.json", "group", "data_fingerprint", "folds_fingerprint", "versions")

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    def reopen(self) -> None:
        """Mark the run as unfinished, so that its scores are computed again."""
        (self.path / "metrics.json").unlink(missing_ok=True)

    def of(self, fold: Fold) -> Path:
        return self.path / f"fold_{fold.number}"

    def checkpoint(self, fold: Fold) -> Path:
        return self.of(fold) / "last.ckpt"

    def has_result(self, fold: Fold) -> bool:
        return all((self.of(fold) / name).exists() for name in ("fold.json", "model.json", "model.safetensors"))

    def record(self, fold: Fold) -> dict[str, Any]:
        """Read a fitted fold's details and notes."""
        return read_record(self.of(fold) / "fold.json", "details", "notes")

    def write_result(self, fold: Fold, result: FoldResult, scheme: LabelScheme) -> None:
        folder = self.of(fold)
        save_model(folder, result.model, scheme)
        write_table(folder / "predictions.csv", result.test)
        write_table(folder / "val_predictions.csv", result.val)
        if result.also_seen:
            result.also_seen.write(folder / SEEN)
        if result.history:
            write_table(folder / "history.csv", pd.DataFrame(result.history))
        write_json(folder / "fold.json", {"details": result.details, "notes": result.notes})  # last: marks it done
        self.checkpoint(fold).unlink(missing_ok=True)

    def gather(self, folds: list[Fold], name: str) -> pd.DataFrame:
        """The folds' tables of this name as one, which is also written to the run folder."""
        table = pd.concat([read_predictions(self.of(fold) / name) for fold in folds], ignore_index=True)
        write_table(self.path / name, table)
        return table

    def write_seen(self, folds: list[Fold], seen: TrainingManifest) -> None:
        """Record all the images that any fold learned from, so that `evaluate` can leave them out."""
        more = [read_seen(path) for fold in folds if (path := self.of(fold) / SEEN).exists()]
        TrainingManifest.together([seen, *more]).write(self.path / SEEN)

    def histories(self, folds: list[Fold]) -> list[pd.DataFrame]:
        return [_read_history(path) for fold in folds if (path := self.of(fold) / "history.csv").exists()]


def read_seen(path: Path) -> TrainingManifest:
    """Read the record of the images that a run or a fold learned from."""
    with reading(path):
        return TrainingManifest.read(path)


def _read_history(path: Path) -> pd.DataFrame:
    with reading(path):
        return pd.read_csv(path).apply(pd.to_numeric)


def _git_commit() -> str | None:
    """Of retinalab itself: the commit that pip installed, or the checkout that it runs from."""
    source = json.loads(metadata.distribution("retinalab").read_text("direct_url.json") or "{}")
    checkout = Path(__file__).parents[3]
    if "vcs_info" in source or not (checkout / ".git").exists():
        return source.get("vcs_info", {}).get("commit_id")
    with suppress(OSError, subprocess.CalledProcessError):
        describe = [
            "git",
            "-C",
            str(checkout),
            "describe",
            "--always",
            "--dirty",
            "--abbrev=40",
            "--exclude=*",
        ]
        return subprocess.run(describe, capture_output=True, text=True, check=True).stdout.strip()
    return None
