"""Time prediction and saliency on a generated 12-megapixel JPEG, with five folds of random weights."""

import math
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from captum.attr import LayerGradCam
from common import best_of
from PIL import Image

import retinalab
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.imaging.bands import ImfFilter
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.inference.saliency.gradcam import gradcam
from retinalab.inference.saliency.score import Score
from retinalab.inference.saved import save_model
from retinalab.models.network import Model, Network
from retinalab.models.networks.lightcnn import LightCnn
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import RETINOPATHY

FOLDS = 5


def write_run(folder: Path) -> Path:
    recipe = Recipe(transforms=Transforms(colour="grey", stretch=True, clahe=2.0), imf=ImfFilter(band=(3, 5)))
    torch.manual_seed(0)
    for fold in range(FOLDS):
        save_model(
            folder / f"fold_{fold}", Model(Network(LightCnn(), recipe, 2), []), Classes(RETINOPATHY["referable"])
        )
    (folder / "metrics.json").write_text("{}")
    return folder


def write_photograph(path: Path) -> Path:
    """With sensor noise, since a JPEG's cost follows its size on disk."""
    pixels = cv2.resize(draw_fundus(0, "right", grade=3).image, (3880, 3104))
    noise = np.random.default_rng(0).integers(0, 6, (*pixels.shape[:2], 1), np.uint8).repeat(3, axis=2)
    Image.fromarray(cv2.add(pixels, noise)).save(path, quality=90)
    return path


def rows() -> list[tuple[str, float, str, float]]:
    """(what, our seconds, peer, peer's seconds)."""
    with tempfile.TemporaryDirectory() as folder:
        run, path = write_run(Path(folder)), write_photograph(Path(folder) / "eye.jpg")
        predictor, single = retinalab.load(run), retinalab.load(run, fold=0).ensemble
        prediction = predictor.predict_one(path)
        image, score = prediction.sight.batch(), Score(single, 1)
        peer = LayerGradCam(score, single.members[0].network.body[-5])
        return [
            (
                f"LightCNN from a 12-megapixel JPEG to a prediction, mean of {FOLDS} folds",
                best_of(partial(predictor.predict_one, path)),
                "PIL, only decoding and resizing it",
                best_of(lambda: Image.open(path).resize((224, 224))),
            ),
            (
                "Grad-CAM of one LightCNN at 224 px",
                best_of(partial(gradcam, score, image)),
                "captum",
                best_of(partial(peer.attribute, image.clone().requires_grad_())),
            ),
            (
                f"The same JPEG to a prediction and a Grad-CAM picture, {FOLDS} folds",
                best_of(lambda: predictor.explain(path).overlay()),
                "",
                math.nan,
            ),
        ]
