"""Inputs and clocks that the benchmarks share."""

import os
import shutil
import subprocess
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from retinalab.datasets.synthetic.fundus import draw_fundus

Row = tuple[str, float, str, float]  # what, our seconds, the peer, its seconds


def best_of(work: Callable[[], object], repeats: int = 5) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def photographs(folder: Path, count: int, size: tuple[int, int] = (4288, 2848)) -> list[Path]:
    """Distinct JPEGs in two class folders. Full-size ones are the user's, if `--images` named some."""
    own = sorted(Path(os.environ["BENCH_IMAGES"]).rglob("*.jpg")) if "BENCH_IMAGES" in os.environ else []
    paths = [folder / "01"[n % 2] / f"{n}.jpg" for n in range(count)]
    eyes = [draw_fundus(seed, "left", grade=seed % 5, size=min(size[1], 712)).image[..., ::-1] for seed in range(8)]

    def write(n: int) -> None:
        paths[n].parent.mkdir(parents=True, exist_ok=True)
        if n < len(own) and size[0] > 4000:
            shutil.copyfile(own[n], paths[n])
        else:  # blotches of its own, or it would count as a copy of another
            eye, blotches = eyes[n % len(eyes)], np.random.default_rng(n).uniform(0.4, 1, (40, 50))
            image = (eye * cv2.resize(blotches, eye.shape[1::-1])[..., None]).astype(np.uint8)
            cv2.imwrite(paths[n], cv2.resize(image, size), [cv2.IMWRITE_JPEG_QUALITY, 75])

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))
    return paths


def train_command(folder: Path, run: Path, *overrides: str) -> list[str]:
    places = (f"data.root={folder}", f"cache_dir={folder.parent}/cache", f"hydra.run.dir={run}")
    split = () if any(each.startswith("split=") for each in overrides) else ("split=holdout",)
    fixed = ("data=folder", *split, "logger=csv", "report.images=false")
    return [sys.executable, "-m", "retinalab", "train", *fixed, *places, *overrides]


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout
