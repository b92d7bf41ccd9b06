"""The search for copies: its time for 5,000 and 50,000 images, and its recall of copies planted among real ones.

make bench ARGS=copies
python scripts/bench/copies.py FOLDER [FOLDER ...]
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import Row

from retinalab.data.sample_table import components
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.imaging.capture import OUTLINE_SIDE, Photograph
from retinalab.imaging.near_duplicates import near_duplicates
from retinalab.imaging.signature import SIGNATURE, signature

Random = np.random.Generator
SMALL, LARGE, PER_ORIGINAL = 5_000, 50_000, 8


def warped(
    image: np.ndarray, angle: float = 0, zoom: float = 1, shift: Iterable[float] = (0, 0), border: int = 0
) -> np.ndarray:
    height, width = image.shape[:2]
    affine = cv2.getRotationMatrix2D((width / 2, height / 2), angle, zoom)
    affine[:, 2] += np.multiply(list(shift), (width, height))
    return cv2.warpAffine(image, affine, (width, height), borderMode=border)


def resized(image: np.ndarray, size: tuple[int, int] = (224, 224)) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def recoloured(image: np.ndarray, random: Random) -> np.ndarray:
    """Shift the hue by up to 20 degrees, and change the gamma, contrast and brightness."""
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + random.integers(-10, 11)) % 180
    curve = 255 * np.linspace(0, 1, 256) ** random.uniform(0.7, 1.4) * random.uniform(0.7, 1.3)
    levels = np.clip(curve + random.uniform(-15, 15), 0, 255).astype(np.uint8)
    return cv2.LUT(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), levels)


def equalised(image: np.ndarray, random: Random) -> np.ndarray:
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(random.uniform(2, 4)).apply(lab[..., 0].copy())
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def augmented(image: np.ndarray, random: Random, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    """Mirror at random, turn by up to 30 degrees, zoom by 0.85 to 1.2, shift by up to 10%, and recolour."""
    image = cv2.flip(image, 1) if random.random() < 0.5 else image
    angle, zoom, shift = random.uniform(-30, 30), random.uniform(0.85, 1.2), random.uniform(-0.1, 0.1, 2)
    return recoloured(warped(image, angle, zoom, shift, border), random)


CHANGES: dict[str, Callable[[np.ndarray, Random], np.ndarray]] = {
    "resized": lambda image, _: resized(image, (round(160 * image.shape[1] / image.shape[0]), 160)),
    "mirrored or flipped": lambda image, random: cv2.flip(image, int(random.integers(2))),
    "turned": lambda image, random: warped(image, angle=random.uniform(0, 360)),
    "zoomed": lambda image, random: warped(image, zoom=random.uniform(1.1, 1.4) ** random.choice([-1, 1])),
    "shifted": lambda image, random: warped(image, shift=random.uniform(-0.2, 0.2, 2)),
    "squashed": lambda image, _: resized(image, (224, 224) if image.shape[1] > 1.1 * image.shape[0] else (336, 224)),
    "recoloured": recoloured,
    "grey": lambda image, _: cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB),
    "CLAHE": equalised,
    "combined": augmented,
    "combined, then squashed": lambda image, random: resized(augmented(image, random)),
    "squashed, combined, reflected border": lambda image, random: augmented(resized(image), random, cv2.BORDER_REFLECT),
    "squashed, combined, nearest border": lambda image, random: augmented(resized(image), random, cv2.BORDER_REPLICATE),
}


def described(images: Iterable[np.ndarray], random: Random) -> tuple[np.ndarray, np.ndarray]:
    """Save each image as a JPEG. Return its signature, and the CPU seconds that this adds to a run's first pass."""
    seconds = []

    def describe(image: np.ndarray, path: Path) -> np.ndarray:
        cv2.imwrite(path, image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(75, 96))])
        photograph = Photograph(path)
        photograph.inside  # noqa: B018  (a run decodes the file and finds its field in any case)
        start = time.process_time()
        record = signature(photograph)
        seconds.append(time.process_time() - start)
        return record

    with tempfile.TemporaryDirectory() as scratch:
        signatures = np.fromiter((describe(image, Path(scratch, "copy.jpg")) for image in images), SIGNATURE)
    return signatures, np.array(seconds)


def generated(count: int, random: Random) -> Iterator[np.ndarray]:
    """Yield distinct images: a few drawn eyes, each time bent, and with blotches of its own."""
    eyes = [draw_fundus(seed, "left", grade=seed % 5, size=256).image for seed in range(100)]
    size = eyes[0].shape[1::-1]
    grid = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)
    for n in range(count):
        eye = eyes[n % len(eyes)]
        bend = cv2.resize(random.normal(0, 9, (8, 10, 2)).astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
        bent = cv2.remap(eye, grid + bend, None, cv2.INTER_LINEAR)
        blotches = cv2.resize(random.uniform(0.8, 1, (40, 50)), size) * (eye[..., 0] > 20)
        yield (bent * blotches[..., None]).astype(np.uint8)


def rows() -> Iterator[Row]:
    cv2.setNumThreads(1)
    random = np.random.default_rng(0)
    copies = (augmented(eye, random) for eye in generated(LARGE // PER_ORIGINAL, random) for _ in range(PER_ORIGINAL))
    for kind, images in (("distinct", generated(LARGE, random)), ("pre-augmented", copies)):
        signatures, describing = described(images, random)
        small, large = (_search_seconds(signatures[:count]) for count in (SMALL, LARGE))
        yield f"The search alone in {SMALL:,} {kind} images, one core", small, f"{LARGE:,}", large
        small, large = small + describing[:SMALL].sum(), large + describing.sum()
        yield "With their signatures", small, f"{LARGE:,}", large
        yield f"For each of the {LARGE:,}", large / LARGE, "", math.nan


def _search_seconds(signatures: np.ndarray) -> float:
    start = time.process_time()
    near_duplicates(signatures)
    return time.process_time() - start


def recall(folders: list[Path], each: int, seed: int) -> pd.DataFrame:
    """Plant `each` copies of every kind from each folder among all the images; return the fractions joined."""
    random = np.random.default_rng(seed)
    files = pd.DataFrame(
        (folder.name, path)
        for folder in folders
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in (".jpg", ".jpeg", ".png")
    ).set_axis(["folder", "path"], axis=1)
    # Without repeats where the folder is large enough, so that no copy is joined by way of another.
    chosen = [np.resize(random.permutation(part.index), each * len(CHANGES)) for _, part in files.groupby("folder")]
    planted = files.loc[np.concatenate(chosen)].assign(change=np.resize(list(CHANGES), sum(map(len, chosen))))
    originals = np.fromiter((signature(Photograph(path)) for path in files.path), SIGNATURE)
    images = (CHANGES[row.change](Photograph(row.path).overview(OUTLINE_SIDE), random) for row in planted.itertuples())
    signatures = np.concatenate([originals, described(images, random)[0]])
    groups = components(near_duplicates(signatures), len(signatures))
    planted["joined"] = groups[planted.index] == groups[len(files) :]
    print(f"{len(planted):,} copies among {len(files):,} images")
    return planted.pivot_table("joined", "change", "folder", margins=True, sort=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The recall of planted copies, by folder and kind of change.")
    parser.add_argument("folders", nargs="+", type=Path, help="folders of images, with different names")
    parser.add_argument("--each", type=int, default=40, help="copies of each kind from each folder")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print(recall(options.folders, options.each, options.seed).round(3).to_string())
