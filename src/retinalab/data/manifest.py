"""What a run has learned from, in a form that lets it be recognised in other data."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from retinalab.data.digests import text_digest
from retinalab.data.patients import patient_key
from retinalab.data.prepared import PreparedData
from retinalab.files import atomic
from retinalab.imaging.format_1_signature import SIDE, format_1_copies_among
from retinalab.imaging.near_duplicates import copies_among
from retinalab.imaging.signature import SIGNATURE

_UNKNOWN = "0" * 32
_DIGEST_BYTES = 16


@dataclass(frozen=True)
class TrainingManifest:
    """A row for each image: the digests of its file and of its patient's id, and its signature.

    Runs of format 1 spelt ids and described images in another way, so new data is described in both. A row that was
    read from a file is zero in the form that the file lacks, and zeros match nothing.
    """

    files: np.ndarray  # (images, 16) uint8
    patients: np.ndarray  # (images, 16) uint8
    signatures: np.ndarray  # (images,) SIGNATURE
    format_1_patients: np.ndarray  # (images, 16) uint8
    format_1_signatures: np.ndarray  # (images, SIDE * SIDE) int8

    @classmethod
    def of(cls, data: PreparedData) -> TrainingManifest:
        """Describe all the samples of `data`."""
        table, stats, namespace = data.samples.table, data.image_stats, data.samples.info.id_namespace
        format_1_ids = table.given_patient.str.casefold().str.replace(r"^0+(?=\d+$)", "", regex=True)
        return cls(
            _packed(table.digest),
            _patient_digests(namespace, patient_key(table.given_patient)),
            stats.signatures(),
            _patient_digests(namespace, format_1_ids),
            stats.format_1_signatures(),
        )

    @classmethod
    def together(cls, parts: list[TrainingManifest]) -> TrainingManifest:
        """Return the rows of all the parts, with each pair of a file and a patient once."""
        if len(parts) == 1:
            return parts[0]
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__}
        first = np.unique(np.hstack([joined["files"], joined["patients"]]), axis=0, return_index=True)[1]
        return cls(**{name: rows[first] for name, rows in joined.items()})

    @classmethod
    def read(cls, path: Path) -> TrainingManifest:
        """Read a file of any format. In the file, `patients` and `signatures` are those of format 1."""
        tensors = load_file(path)
        count = len(tensors["files"])

        def column(name: str, width: int, dtype: type = np.uint8) -> np.ndarray:
            return tensors[name] if name in tensors else np.zeros((count, width), dtype)

        return cls(
            tensors["files"],
            column("patient_keys", _DIGEST_BYTES),
            column("keypoint_signatures", SIGNATURE.itemsize).view(SIGNATURE)[:, 0],
            column("patients", _DIGEST_BYTES),
            column("signatures", SIDE**2, np.int8),
        )

    def write(self, path: Path) -> None:
        """Write the rows to a safetensors file, with the form of format 1 only if some row has no other."""
        signatures = np.ascontiguousarray(self.signatures).view(np.uint8).reshape(-1, SIGNATURE.itemsize)
        tensors = {"files": self.files, "patient_keys": self.patients, "keypoint_signatures": signatures}
        if not self.signatures["shape"].all():
            tensors |= {"patients": self.format_1_patients, "signatures": self.format_1_signatures}
        with atomic(path) as scratch:
            scratch.write_bytes(save(tensors))

    @property
    def has_patients(self) -> bool:
        """Whether any row has a patient id."""
        return bool(self.patients.any() or self.format_1_patients.any())

    def overlap(self, known: TrainingManifest, patients: np.ndarray, by_id: bool) -> tuple[np.ndarray, np.ndarray]:
        """Find the rows that an earlier run cannot be tested on.

        Args:
            known: What that run learned from.
            patients: Each row's patient, as an integer.
            by_id: Whether an id that both have is the same person.

        Returns:
            For each row, whether the run learned from its image, and whether from any image of its patient.
        """
        images = self.images_among(known)
        return images, np.isin(patients, patients[images | (self.patients_among(known) & by_id)])

    def images_among(self, known: TrainingManifest) -> np.ndarray:
        """Return, for each row, whether `known` holds the same file or a copy of its image."""
        return (
            _among(self.files, known.files)
            | copies_among(self.signatures, known.signatures)
            | format_1_copies_among(self.format_1_signatures, known.format_1_signatures)
        )

    def patients_among(self, known: TrainingManifest) -> np.ndarray:
        """Return, for each row, whether it has a patient id that `known` holds."""
        return _among(self.patients, known.patients) | _among(self.format_1_patients, known.format_1_patients)


def _patient_digests(namespace: str, ids: pd.Series) -> np.ndarray:
    return _packed(text_digest(f"{namespace}:{name}") if name else _UNKNOWN for name in ids)


def _packed(digests: Iterable[str]) -> np.ndarray:
    packed = b"".join(bytes.fromhex(digest[: 2 * _DIGEST_BYTES]) for digest in digests)
    return np.frombuffer(packed, np.uint8).reshape(-1, _DIGEST_BYTES)


def _among(digests: np.ndarray, known: np.ndarray) -> np.ndarray:
    theirs = {digest.tobytes() for digest in known}
    return np.array([digest.tobytes() in theirs for digest in digests], bool) & digests.any(axis=1)
