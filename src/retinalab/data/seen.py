"""What a run has learned from, in a form that lets it be recognised in other data."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from retinalab.data.digests import text_digest
from retinalab.data.module import RetinaData
from retinalab.files import atomic
from retinalab.imaging.signature import lookalikes

_UNKNOWN = "0" * 32


@dataclass(frozen=True)
class Seen:
    """A row for each image: the digests of its file and of its patient's id, and its signature."""

    files: np.ndarray
    patients: np.ndarray
    signatures: np.ndarray

    @classmethod
    def of(cls, data: RetinaData, rows: np.ndarray) -> "Seen":
        table = data.samples.table.iloc[rows]
        ids = table.given_patient.str.casefold().str.replace(r"^0+(?=\d+$)", "", regex=True)
        patients = [text_digest(f"{data.registry}:{name}") if name else _UNKNOWN for name in ids]
        return cls(_packed(table.digest), _packed(patients), data.images.survey.signatures(rows))

    @classmethod
    def together(cls, parts: list["Seen"]) -> "Seen":
        if len(parts) == 1:
            return parts[0]
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__}
        first = np.unique(np.hstack([joined["files"], joined["patients"]]), axis=0, return_index=True)[1]
        return cls(**{name: rows[first] for name, rows in joined.items()})

    @classmethod
    def read(cls, path: Path) -> "Seen":
        return cls(**load_file(path))

    def write(self, path: Path) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(save(vars(self)))

    def images_among(self, known: "Seen") -> np.ndarray:
        found = _among(self.files, known.files)
        first, again = (lookalikes(np.concatenate([known.signatures, self.signatures])) - len(known.files)).T
        found[again[(first < 0) & (again >= 0)]] = True
        return found

    def patients_among(self, known: "Seen") -> np.ndarray:
        return _among(self.patients, known.patients) & self.patients.any(axis=1)


def _packed(digests: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(bytes.fromhex(digest[:32]) for digest in digests), np.uint8).reshape(-1, 16)


def _among(digests: np.ndarray, known: np.ndarray) -> np.ndarray:
    theirs = {digest.tobytes() for digest in known}
    return np.array([digest.tobytes() in theirs for digest in digests], bool)
