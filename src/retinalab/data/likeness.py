"""Recognising the images that a run has learned from, also after they were resized or saved again."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save

from retinalab.data.cache import PreparedImages
from retinalab.data.samples import Samples
from retinalab.files import atomic

_SIDE = 32
_SAME = 0.8  # signatures of resized copies correlate by about 0.95, and those of different eyes by under 0.7
_BLOCK = 2048


@dataclass(frozen=True)
class Seen:
    """Digests of files and signatures of prepared images, a row each. Neither gives the picture back."""

    digests: np.ndarray
    signatures: np.ndarray

    @classmethod
    def of(cls, samples: Samples, images: PreparedImages, rows: Iterable[int]) -> "Seen":
        rows = list(rows)
        digests = [bytes.fromhex(digest[:32]) for digest in samples.table.digest.iloc[rows]]
        signatures = np.array([_signature(images.views.read(images.keys[row])) for row in rows], np.int8).reshape(
            -1, _SIDE**2
        )
        return cls(np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 16), signatures)

    @classmethod
    def together(cls, parts: Iterable["Seen"]) -> "Seen":
        digests, signatures = (
            np.concatenate(each) for each in zip(*((p.digests, p.signatures) for p in parts), strict=True)
        )
        first = np.unique(digests, axis=0, return_index=True)[1]
        return cls(digests[first], signatures[first])

    @classmethod
    def read(cls, path: Path) -> "Seen":
        return cls(**load_file(path))

    def write(self, path: Path) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(save({"digests": self.digests, "signatures": self.signatures}))

    def among(self, known: "Seen") -> np.ndarray:
        """For each of these images, whether `known` has it."""
        digests = {digest.tobytes() for digest in known.digests}
        found = np.array([digest.tobytes() in digests for digest in self.digests])
        theirs = _unit(known.signatures)
        for start in range(0, len(found), _BLOCK):
            block = slice(start, start + _BLOCK)
            found[block] |= (_unit(self.signatures[block]) @ theirs.T).max(axis=1, initial=0) > _SAME
        return found


def _signature(image: np.ndarray) -> np.ndarray:
    """The pattern of vessels in the middle of the field, without the light and outline that all images share."""
    margin = len(image) // 5
    middle = image[margin:-margin, margin:-margin, image.shape[2] // 2]
    small = cv2.resize(middle.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 0.6) - cv2.GaussianBlur(small, (0, 0), 1.5)
    # Squashed, so that the bright disc does not outweigh the vessels.
    return np.rint(127 * np.tanh(detail / (2 * np.median(np.abs(detail)) + 1e-3))).ravel()


def _unit(signatures: np.ndarray) -> np.ndarray:
    values = signatures.astype(np.float32)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-6)
