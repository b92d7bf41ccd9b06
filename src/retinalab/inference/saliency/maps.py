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
from retinalab.inference.preprocessed_image import PreprocessedImage, PreprocessedSample
from retinalab.inference.saliency import paths
from retinalab.inference.saliency.gradcam import NO_MAPS, gradcam
from retinalab.inference.saliency.guided import NO_RECTIFIER, guided_backprop
from retinalab.inference.saliency.names import METHODS
from retinalab.inference.saliency.patches import patch_contributions
from retinalab.inference.saliency.score import NoMeaning, Score
from retinalab.models.features.fixed import Pixels
from retinalab.models.features.layers import SideBySide
from retinalab.models.features.view_statistics import ViewNetwork
from retinalab.models.heads.sklearn_layers import Relu

MAX_STEPS = 10_000
USUAL_METHODS = ("patches", "gradcam", "gradient")  # the cheapest methods, and the more telling first
_ONE_PASS: dict[str, Callable[[Score, Tensor], Tensor]] = {
    "gradient": Score.gradient,
    "guided_backprop": guided_backprop,
    "gradcam": gradcam,
    "patches": patch_contributions,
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
    label: str  # the class, label or number that is explained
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
    if not ensemble.form.uses_images:
        reason = "the model sees covariates alone"
    elif any(reasons):
        reason = next(filter(None, reasons))
    elif pixels and method in ("gradcam", "guided_gradcam"):
        reason = NO_MAPS
    elif method == "patches" and ViewNetwork not in parts:
        reason = "only the frozen views of model=auto are pooled from patches"
    elif parts & {SideBySide, ViewNetwork} and method in ("gradcam", "guided_gradcam"):
        reason = "the model reads how its feature maps vary, and their mean gradient says nothing of that"
    elif pixels and method == "guided_backprop" and Relu not in parts:
        reason = NO_RECTIFIER
    else:
        return None
    return f"{METHODS[method]} has no meaning here: {reason}."


def meaningful_methods(ensemble: Ensemble) -> list[str]:
    """Return the names of the saliency methods that apply to the model."""
    return [method for method in METHODS if why_not(ensemble, method) is None]


def usual_method(ensemble: Ensemble) -> str:
    """Return the method that is used unless another is asked for."""
    return next((method for method in USUAL_METHODS if why_not(ensemble, method) is None), USUAL_METHODS[-1])


def check_method(ensemble: Ensemble, method: str) -> None:
    """Raise an InputError if there is no such method, and NoMeaning if it does not apply to the model."""
    if method not in METHODS:
        raise InputError(f"There is no method '{method}'.{did_you_mean(method, METHODS)} We have: {listing(METHODS)}.")
    if reason := why_not(ensemble, method):
        raise NoMeaning(reason)


def check_request(classes: list[str], label: str | None, steps: int | None) -> None:
    """Raise an InputError if the class is unknown or the number of steps is out of range."""
    if label is not None and label not in classes:
        raise InputError(f"The model has no class or label '{label}'. It predicts: {listing(classes, 20)}.")
    if steps is not None and not 2 <= steps <= MAX_STEPS:
        raise InputError(f"The steps must be from 2 to {MAX_STEPS}, not {steps}.")


def saliency_map(
    ensemble: Ensemble,
    sight: PreprocessedImage,
    method: str,
    label: str,
    steps: int | None = None,
    sample: PreprocessedSample | None = None,
) -> SaliencyMap:
    """Compute one image's saliency map. Raise NoMeaning if the method does not apply.

    Args:
        ensemble: The model.
        sight: The image.
        method: One of `METHODS`.
        label: The class, label or number to explain.
        steps: The number of gradient evaluations for integrated gradients, guided IG and SmoothGrad.
        sample: The sample that holds `sight`, if it also has other images or covariates. Those are held fixed.
    """
    check_method(ensemble, method)
    check_request(ensemble.classes, label, steps)
    image = sight.batch(next(ensemble.buffers()).device)
    with torch.enable_grad(), full_precision(), _any_kernel():
        score = Score.within(ensemble, ensemble.classes.index(label), sample or PreprocessedSample((sight,)), sight)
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
        return "The map is empty: by this method, no part of the image raises the output."
    if method == "integrated_gradients" and (missed := paths.shortfall(score, image, values)) > paths.TOLERANCE:
        return f"The map's sum misses the change in output by {missed:.0%}. More steps would bring it closer."
    return ""
