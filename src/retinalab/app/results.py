"""Results as HTML. Images are embedded as data URLs, since Gradio would keep any that it served as files."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from retinalab.inference.pictures import model_input
from retinalab.inference.prediction import Prediction
from retinalab.inference.predictor import Predictor
from retinalab.inference.saliency.names import METHODS
from retinalab.inference.saliency.score import NoMeaning
from retinalab.inference.segments import Segmentation, overlay

_LONGEST = 800
_PARTS = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True).get_template(
    "parts.html"
)


@dataclass(frozen=True)
class Figure:
    """An image on the page, whose `address` is a data URL, or empty if there is only a note."""

    title: str
    address: str = ""
    note: str = ""


def part(name: str, **values: object) -> str:
    """Render a macro of parts.html, with all text escaped."""
    return str(getattr(_PARTS.module, name)(**values))


def first_figures(prediction: Prediction) -> list[Figure]:
    """Return the figures that need no gradients: the photograph, the model's input and any predicted lesions."""
    sight = prediction.sight
    figures = [
        Figure("Photograph", _address(sight.picture(_LONGEST))),
        Figure("What the model saw", _address(model_input(sight)), "Mirrored." * sight.view.window.mirrored),
    ]
    if isinstance(prediction, Segmentation):
        figures.append(Figure("Lesions", _address(overlay(prediction, _LONGEST, key=False)), "In cyan."))
    return figures


def map_figures(predictor: Predictor, prediction: Prediction, methods: list[str], label: str) -> Iterator[Figure]:
    """Yield a figure for each saliency method, with the map or the reason why the method does not apply."""
    for method in methods:
        try:
            found = predictor.explain(prediction, method, label)
        except NoMeaning as error:
            yield Figure(METHODS[method], note=str(error))
        else:
            yield Figure(f"{METHODS[method]} for {found.label}", _address(found.overlay(_LONGEST)), found.note)


def _address(pixels: np.ndarray) -> str:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=92, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
