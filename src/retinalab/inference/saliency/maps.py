"""Saliency maps of a saved model, and checks of which methods apply to it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from retinalab.errors import InputError, did_you_mean, listing
from retinalab.inference.arithmetic import full_precision
from retinalab.inference.decisions import decision_rule
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.pictures import LONGEST, heat_overlay
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.saliency import paths
from retinalab.inference.saliency.gradcam import NO_MAPS, gradcam
from retinalab.inference.saliency.guided import NO_RECTIFIER, guided_backprop
from retinalab.inference.saliency.names import METHODS
from retinalab.inference.saliency.score import NoMeaning, Score
from retinalab.models.features.fixed import Pixels
from retinalab.models.features.layers import SideBySide
from retinalab.models.heads.sklearn_layers import Relu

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
    """The attributions of one saliency method for one image and class."""

    method: str
    label: str  # the class that is explained
    sight: PreprocessedImage
    values: np.ndarray  # signed, (size, size, channels) like the model's input; Grad-CAM has one channel
    note: str = ""  # a caveat to show with the map

    @property
    def heat(self) -> np.ndarray:
        """The attributions' magnitude from 0 to 1, (size, size), clipped at the 99.9th percentile."""
        magnitude = np.abs(self.values).sum(axis=2)
        top = float(np.quantile(magnitude, 0.999)) or float(magnitude.max()) or 1.0
        return np.minimum(magnitude / top, 1)

    def overlay(self, longest: int = LONGEST) -> np.ndarray:
        """Return the map drawn over the photograph, as uint8 RGB."""
        return heat_overlay(self.sight, self.heat, longest)


def why_not(ensemble: Ensemble, method: str) -> str | None:
    """Return the reason why a saliency method does not apply to the model, or None if it applies."""
    parts = {type(module) for module in ensemble.modules()}
    pixels = isinstance(ensemble.models[0].network.spec, Pixels)
    reasons = [decision_rule(ensemble).why_no_saliency, *(step.why_no_gradient for step in ensemble.models[0].steps)]
    if any(reasons):
        reason = next(filter(None, reasons))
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
    """Return the names of the saliency methods that apply to the model."""
    return [method for method in METHODS if why_not(ensemble, method) is None]


def check_request(classes: list[str], label: str | None, steps: int | None) -> None:
    """Raise an InputError if the class is unknown or the number of steps is out of range."""
    if label is not None and label not in classes:
        raise InputError(f"The model has no class '{label}'. Its classes are: {listing(classes, 20)}.")
    if steps is not None and not 2 <= steps <= MAX_STEPS:
        raise InputError(f"The steps must be from 2 to {MAX_STEPS}, not {steps}.")


def saliency_map(
    ensemble: Ensemble, sight: PreprocessedImage, method: str, label: str, steps: int | None = None
) -> SaliencyMap:
    """Compute one image's saliency map for the class `label`. Raise NoMeaning if the method does not apply.

    `steps` is the number of gradient evaluations for integrated gradients, guided IG and SmoothGrad.
    """
    if method not in METHODS:
        raise InputError(f"There is no method '{method}'.{did_you_mean(method, METHODS)} We have: {listing(METHODS)}.")
    if reason := why_not(ensemble, method):
        raise NoMeaning(reason)
    check_request(ensemble.classes, label, steps)
    score, image = Score(ensemble, ensemble.classes.index(label)), sight.batch(next(ensemble.buffers()).device)
    with torch.enable_grad(), full_precision(), _any_kernel():
        values = _STEPPED[method](score, image, steps) if method in _STEPPED else _ONE_PASS[method](score, image)
        note = _note(score, image, method, values.detach())
    return SaliencyMap(method, label, sight, values.detach()[0].permute(1, 2, 0).float().cpu().numpy(), note)


@contextmanager
def _any_kernel() -> Iterator[None]:
    """Lift `trainer.deterministic=true`, under which a GPU refuses the gradient of some frozen features' pooling."""
    with ExitStack() as stack:
        if torch.are_deterministic_algorithms_enabled() and not torch.is_deterministic_algorithms_warn_only_enabled():
            stack.callback(torch.use_deterministic_algorithms, True)
            torch.use_deterministic_algorithms(True, warn_only=True)
        yield


def _note(score: Score, image: Tensor, method: str, values: Tensor) -> str:
    if not values.isfinite().all():
        raise NoMeaning(f"{METHODS[method]} has no meaning here: the model's gradient is not finite.")
    if not values.any():
        return "The map is empty: by this method, no part of the image speaks for the class."
    if method == "integrated_gradients" and (missed := paths.shortfall(score, image, values)) > paths.TOLERANCE:
        return f"The map's sum misses the change in output by {missed:.0%}. More steps would bring it closer."
    return ""
