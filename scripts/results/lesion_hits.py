"""Count the IDRiD images in which the peak of a run's patch contributions lies on or beside a marked lesion."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from retinalab import load

BESIDE = 0.02  # of the field's width
_REDUCED = 4  # times


def lesions_of(image: Path, part: Path) -> np.ndarray:
    """Return where any of an image's four kinds of lesion is marked."""
    files = [file for file in part.rglob(f"{image.stem}_*.tif") if not file.stem.endswith("_OD")]
    marked = np.any([np.asarray(Image.open(file).convert("L")) > 0 for file in files], axis=0)
    return (
        cv2.resize(marked.astype(np.float32), None, fx=1 / _REDUCED, fy=1 / _REDUCED, interpolation=cv2.INTER_AREA) > 0
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--part", type=Path, default=Path("data/idrid/A. Segmentation"))
    arguments = parser.parse_args()
    predictor, hits, chances = load(arguments.run), [], []
    for image in sorted(arguments.part.rglob("*Testing Set/*.jpg")):
        found, lesions = predictor.explain(image, "patches"), lesions_of(image, arguments.part)
        heat, field = (
            found.sight.placed(each, lesions.shape) for each in (found.values[..., 0], found.sight.view.inside)
        )
        distances = cv2.distanceTransform((~lesions).view(np.uint8), cv2.DIST_L2, 5)
        near = distances <= BESIDE * found.sight.view.window.width * lesions.shape[1]
        hits.append(near.flat[heat.argmax()])
        chances.append(near[field > 0.5].mean())
    print(f"{sum(hits)} of {len(hits)} peaks are on or beside a lesion; a random place is in {np.mean(chances):.0%}.")


if __name__ == "__main__":
    main()
