"""Small saliency maps for the example images in a run's report."""

import numpy as np

from retinalab.imaging.source import Source
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.saliency.maps import meaningful_methods, saliency_map
from retinalab.inference.saliency.names import METHODS
from retinalab.inference.saliency.score import NoMeaning

_CHEAPEST_FIRST = ("gradcam", "gradient")
_LONGEST = 320


def report_example(ensemble: Ensemble, source: Source, among: list[str]) -> tuple[str, np.ndarray] | None:
    """Return a caption and a saliency overlay for the likeliest class in `among`, or None if no method applies."""
    methods = [method for method in _CHEAPEST_FIRST if method in meaningful_methods(ensemble)]
    if not methods:
        return None
    sight = PreprocessedImage.of(source, ensemble.recipe)
    label, remark = among[0], ""
    if len(among) > 1:
        probabilities = dict(
            zip(ensemble.classes, Backend(next(ensemble.buffers()).device).run(ensemble, sight.batch())[0], strict=True)
        )
        label = max(among, key=probabilities.__getitem__)
        remark = f" for {label}"
    for method in methods:
        try:
            return METHODS[method] + remark, saliency_map(ensemble, sight, method, label).overlay(_LONGEST)
        except NoMeaning:
            continue
    return None
