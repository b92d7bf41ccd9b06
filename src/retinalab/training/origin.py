"""Where a trained model comes from, as far as its run or its bundle tells."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retinalab.data.manifest import TrainingManifest
from retinalab.errors import InputError
from retinalab.inference.bundle import origin_of
from retinalab.inference.ensemble import BUNDLE
from retinalab.training.folder import MANIFEST, RunFolder, read_manifest


@dataclass(frozen=True)
class Origin:
    """What was trained on what.

    Attributes:
        model, data, generated, training: As in the run's metrics.json.
        manifest: The images that it learned from. A bundle has none, and no validation predictions either.
        is_format_1: Whether it is a run from before thresholds were saved.
    """

    model: str
    data: str
    generated: bool
    training: dict[str, Any] | None
    manifest: TrainingManifest | None = None
    is_format_1: bool = False

    @classmethod
    def read(cls, path: Path) -> Origin:
        """Return the origin of a finished run, or of a bundle."""
        if (path / BUNDLE).exists():
            return cls(**origin_of(path))
        if not (run := RunFolder(path)).finished:
            raise InputError(f"{path} is unfinished. Finish it with `retinalab resume` first.")
        manifest = read_manifest(path / MANIFEST)
        return cls(**origin_of(path), manifest=manifest, is_format_1=run.provenance["format"] == 1)
