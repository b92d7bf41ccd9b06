"""The run folder: claiming it, what is recorded of the run's provenance, and each fold's files."""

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

from retinalab import format_1
from retinalab.data.digests import file_digest, text_digest
from retinalab.data.manifest import TrainingManifest
from retinalab.data.plan import Fold, Plan
from retinalab.data.sample_table import SampleTable
from retinalab.data.tables import write_table
from retinalab.errors import InputError, listing
from retinalab.evaluation.runs import INCIDENTAL
from retinalab.files import flattened, write_json, write_text
from retinalab.inference.backend import EXACT, Backend
from retinalab.inference.saved import FORMAT, save_model
from retinalab.reporting.config import FOLDERS, METHODS
from retinalab.run_files import read_config, read_record, read_run_table, reading
from retinalab.targets.base import Target
from retinalab.training.fold_result import FoldResult

MANIFEST = "seen.safetensors"
PREDICTIONS = ("predictions.csv", "val_predictions.csv")
INHERITED = "inherited.safetensors"  # the same for the run that the starting weights come from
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
_UNCHECKED = (*INCIDENTAL, "split._target_", "split.n_folds", "trainer.parallel_folds")  # the folds are compared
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
    """The folder of one run."""

    path: Path

    @contextmanager
    def lock(self) -> Iterator[None]:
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

    def check_free(self, invocation: Invocation, resume: bool) -> None:
        """Refuse a folder that holds a run, unless this is that same run being resumed."""
        if resume and (self.path / "config.yaml").exists():
            then, now = _comparable(read_config(self.path)), _comparable(invocation.config)
            # A setting that the run's release did not have is at its default, unless it was typed now.
            keys = [key for key in then | now if key in then or key in invocation.chosen]
            changed = sorted(key for key in keys if then.get(key) != now.get(key) and not key.startswith(_UNCHECKED))
            if changed:
                changes = listing(f"{key} was {then.get(key)}, now {now.get(key)}" for key in changed)
                raise InputError(f"{self.path} was started with other settings ({changes}). Start a new run for these.")
        elif any((self.path / name).exists() for name in _RESULTS):
            raise InputError(
                f"{self.path} already holds a run. Choose another hydra.run.dir or, if it is unfinished, "
                "go on with `retinalab resume`."
            )
        elif taken := [name for name in (METHODS, *FOLDERS) if (self.path / name).exists()]:
            raise InputError(f"{self.path} has {listing(taken)}, which a run writes too. Choose another hydra.run.dir.")

    def begin(
        self,
        invocation: Invocation,
        samples: SampleTable,
        plan: Plan,
        backend: Backend,
        weights: Sequence[Path] = (),
        columns: Sequence[str] = (),
    ) -> None:
        """Record how the run starts or, if it has begun before, make sure that it is still the same run.

        Args:
            invocation: How it was asked for.
            samples: Its data.
            plan: Its folds.
            backend: What it computes on.
            weights: The files of starting weights that the folds still to be fitted will load.
            columns: The dataset's own columns that the method learns from.
        """
        splits, fingerprint = plan.table(samples), samples.fingerprint
        learned = text_digest(samples.given_columns().reindex(columns=columns).to_csv()) if columns else None
        for leftover in self.path.rglob(".partial-*"):
            leftover.unlink()
        folds = text_digest(splits.to_csv(index=False, lineterminator="\n"))
        digests = [file_digest(file) for file in weights]
        computed = {"device": backend.device_name, "precision": backend.precision}
        if (self.path / "config.yaml").exists():
            then = self.provenance
            recorded = then["data_fingerprint"], then["folds_fingerprint"], then.get("columns_digest", learned)
            if recorded != (fingerprint, folds, learned):
                raise InputError(
                    f"The images, labels or folds have changed since {self.path} was started. Start a new run."
                )
            if then["format"] < FORMAT:  # such checkpoints cannot be read, so their folds start again
                for checkpoint in self.path.glob("fold_*/last.ckpt"):
                    checkpoint.unlink()
            for file, now, before in zip(weights, digests, then.get("weights_digests", ()), strict=False):
                if now != before:
                    raise InputError(
                        f"The weights in {file} have changed since {self.path} was started. "
                        "Put the earlier file back, or start a new run."
                    )
            if not all(map(self.has_result, plan.folds)):
                self._record_resumption(computed)
        else:
            inputs = {"data_fingerprint": fingerprint, "folds_fingerprint": folds, "columns_digest": learned}
            self._record(invocation, inputs | {"weights_digests": digests} | computed)
        write_table(self.path / "splits.csv", splits)

    def _record_resumption(self, computed: dict[str, str]) -> None:
        """Add a device and precision to `resumed_on` in run.json, unless the run has used them before."""
        then = self.provenance
        resumed = then.get("resumed_on", [])
        if computed not in [{name: then.get(name) for name in computed}, *resumed]:
            write_json(self.path / "run.json", then | {"resumed_on": [*resumed, computed]})

    def _record(self, invocation: Invocation, facts: dict[str, Any]) -> None:
        provenance = {
            "format": FORMAT,
            "group": f"{invocation.label}-{uuid.uuid4().hex[:8]}",
            **facts,
            "git_commit": _git_commit(),
            "versions": {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES},
            "overrides": invocation.overrides,
            "command": invocation.command,
        }
        write_json(self.path / "run.json", provenance)
        write_text(self.path / "config.yaml", yaml.safe_dump(invocation.config, sort_keys=False, allow_unicode=True))

    @property
    def provenance(self) -> dict[str, Any]:
        """The content of run.json."""
        return read_record(
            self.path / "run.json", "format", "group", "data_fingerprint", "folds_fingerprint", "versions"
        )

    @property
    def began_in_32_bits(self) -> bool:
        """Whether the run has begun, and in 32-bit precision. That was so on every CPU before runs recorded it."""
        return (self.path / "config.yaml").exists() and self.provenance.get("precision", EXACT) == EXACT

    @property
    def finished(self) -> bool:
        """Whether the run has its scores."""
        return (self.path / "metrics.json").exists()

    def reopen(self) -> None:
        """Mark the run as unfinished, so that its scores are computed again."""
        (self.path / "metrics.json").unlink(missing_ok=True)

    def of(self, fold: Fold) -> Path:
        """Return a fold's folder."""
        return self.path / f"fold_{fold.number}"

    def checkpoint(self, fold: Fold) -> Path:
        """Return the file that an unfinished fold goes on from."""
        return self.of(fold) / "last.ckpt"

    def has_result(self, fold: Fold) -> bool:
        """Return whether a fold is done."""
        return all((self.of(fold) / name).exists() for name in ("fold.json", "model.json", "model.safetensors"))

    def record(self, fold: Fold) -> dict[str, Any]:
        """Read a fitted fold's details and notes."""
        return read_record(self.of(fold) / "fold.json", "details", "notes")

    def write_result(self, fold: Fold, result: FoldResult, target: Target) -> None:
        """Write a fold's files. fold.json comes last, as it marks the fold as done."""
        folder, fit = self.of(fold), result.fit
        save_model(folder, fit.model, target)
        write_table(folder / "predictions.csv", result.test)
        write_table(folder / "val_predictions.csv", result.val)
        if result.also_learned:
            result.also_learned.write(folder / MANIFEST)
        if fit.history:
            write_table(folder / "history.csv", pd.DataFrame(fit.history))
        write_json(folder / "fold.json", {"details": fit.details, "notes": fit.notes})
        self.checkpoint(fold).unlink(missing_ok=True)

    def gather(self, folds: list[Fold], name: str, samples: SampleTable) -> pd.DataFrame:
        """Return the folds' tables of this name as one, with the dataset's own columns added."""
        table = pd.concat([fold.with_name(read_run_table(self.of(fold) / name)) for fold in folds], ignore_index=True)
        return samples.with_given_columns(table)

    def write_predictions(self, test: pd.DataFrame, validation: pd.DataFrame | None = None) -> None:
        """Write the whole run's test predictions, and its validation predictions if it has any."""
        for name, table in zip(PREDICTIONS, (test, validation), strict=True):
            if table is not None:
                write_table(self.path / name, table)

    def write_manifest(self, folds: list[Fold], learned: TrainingManifest) -> None:
        """Record all the images that any fold learned from, so that `evaluate` can leave them out."""
        more = [read_manifest(path) for fold in folds if (path := self.of(fold) / MANIFEST).exists()]
        TrainingManifest.together([learned, *more, *filter(None, [self.inherited_manifest()])]).write(
            self.path / MANIFEST
        )

    def inherited_manifest(self) -> TrainingManifest | None:
        """Read what the starting weights had learned from, if they come from an earlier run."""
        return read_manifest(self.path / INHERITED) if (self.path / INHERITED).exists() else None


def read_manifest(path: Path) -> TrainingManifest:
    """Read the record of the images that a run or a fold learned from."""
    with reading(path):
        return TrainingManifest.read(path)


def _comparable(config: dict[str, Any]) -> dict[str, Any]:
    """Flatten a config, and name its classes without their modules, which may have moved.

    The monitor `auto` is the same as `auroc`, which was the default before it.
    """
    named = {
        key: format_1.class_name(value.rpartition(".")[2]) if str(value).startswith("retinalab.") else value
        for key, value in flattened(config).items()
    }
    return named | {"model.monitor": "auto"} if named.get("model.monitor") == "auroc" else named


def _git_commit() -> str | None:
    """Return retinalab's own commit: the one that pip installed, or that of the checkout that it runs from."""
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
