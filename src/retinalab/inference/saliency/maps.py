"""Any of the seven methods on any saved model, or the reason why not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from retinalab.errors import InputError, did_you_mean, listing
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.pictures import LONGEST, heat_overlay
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.saliency import paths
from retinalab.inference.saliency.gradcam import NO_MAPS, gradcam
from retinalab.inference.saliency.guided import NO_RECTIFIER, guided_backprop
from retinalab.inference.saliency.names import METHODS
from retinalab.inference.saliency.score import NoMeaning, Score
from retinalab.inference.scoring import full_precision
from retinalab.models.features.fixed import Pixels
from retinalab.models.features.layers import SideBySide
from retinalab.models.heads.sklearn_layers import Neighbours, Relu, Trees

MAX_STEPS = 10_000
_ONE_PASS: dict[str, Callable[[Score, Tensor], Tensor]] = {
    "gradient": Score.gradient,
    "guided_backprop": guided_backprop,
    "gradcam": gradcam,
    "guided_gradcam": lambda score, image: gradcam(score, image) * guided_backprop(score, image),
}
_STEPPED: dict[str, Callable[[Score, Tensor, int | None], Tensor]] = {
    "integrated_gradients": paths.integrated_gradients,
    "guided_ig": paths.guided_ig,
    "smoothgrad": paths.smoothgrad,
}


@dataclass(frozen=True)
class SaliencyMap:
    method: str
    label: str  # the class that is explained
    sight: PreprocessedImage
    values: np.ndarray  # signed, (size, size, channels) like the model's input; Grad-CAM has one channel
    note: str = ""  # what a reader of this map must know

    @property
    def heat(self) -> np.ndarray:
        """The values' magnitude from 0 to 1, (size, size). A few extreme pixels do not set the scale."""
        magnitude = np.abs(self.values).sum(axis=2)
        top = float(np.quantile(magnitude, 0.999)) or float(magnitude.max()) or 1.0
        return np.minimum(magnitude / top, 1)

    def overlay(self, longest: int = LONGEST) -> np.ndarray:
        """The map over the photograph, as uint8 RGB."""
        return heat_overlay(self.sight, self.heat, longest)


def why_not(ensemble: Ensemble, method: str) -> str | None:
    """A sentence, if the kind of model rules the method out."""
    parts = {type(module) for module in ensemble.modules()}
    pixels = any(isinstance(getattr(module, "spec", None), Pixels) for module in ensemble.modules())
    if ensemble.segments:
        reason = "a segmenter's mask, which `retinalab predict` draws, already shows where it sees lesions"
    elif parts & {Trees, Neighbours}:
        reason = "trees and nearest neighbours change in jumps, so their gradient is zero"
    elif pixels and method in ("gradcam", "guided_gradcam"):
        reason = NO_MAPS
    elif SideBySide in parts and method in ("gradcam", "guided_gradcam"):
        reason = "the model reads how its feature maps vary, and their mean gradient says nothing of that"
    elif pixels and method == "guided_backprop" and Relu not in parts:
        reason = NO_RECTIFIER
    else:
        return None
    return f"{METHODS[method]} has no meaning here: {reason}."


def meaningful_methods(ensemble: Ensemble) -> list[str]:
    return [method for method in METHODS if why_not(ensemble, method) is None]


def check_request(classes: list[str], label: str | None, steps: int | None) -> None:
    if label is not None and label not in classes:
        raise InputError(f"The model has no class '{label}'. Its classes are: {listing(classes, 20)}.")
    if steps is not None and not 2 <= steps <= MAX_STEPS:
        raise InputError(f"The steps must be from 2 to {MAX_STEPS}, not {steps}.")


def saliency_map(
    ensemble: Ensemble, sight: PreprocessedImage, method: str, label: str, steps: int | None = None
) -> SaliencyMap:
    if method not in METHODS:
        raise InputError(f"There is no method '{method}'.{did_you_mean(method, METHODS)} We have: {listing(METHODS)}.")
    if reason := why_not(ensemble, method):
        raise NoMeaning(reason)
    check_request(ensemble.scheme.classes, label, steps)
    score, image = Score(ensemble, ensemble.scheme.classes.index(label)), sight.batch(next(ensemble.buffers()).device)
    with torch.enable_grad(), full_precision():
        values = _STEPPED[method](score, image, steps) if method in _STEPPED else _ONE_PASS[method](score, image)
        note = _note(score, image, method, values.detach())
    return SaliencyMap(method, label, sight, values.detach()[0].permute(1, 2, 0).float().cpu().numpy(), note)


def _note(score: Score, image: Tensor, method: str, values: Tensor) -> str:
    if not values.isfinite().all():
        raise NoMeaning(f"{METHODS[method]} has no meaning here: the model's gradient is not finite.")
    if not values.any():
        return "The map is empty: by this method, no part of the image speaks for the class."
    if method == "integrated_gradients" and (missed := paths.shortfall(score, image, values)) > paths.TOLERANCE:
        return f"The map's sum misses the change in output by {missed:.0%}. More steps would bring it closer."
    return ""
