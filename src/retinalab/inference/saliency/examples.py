"""Small saliency maps for the example images in a run's report."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from retinalab.imaging.source import Source
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage, PreprocessedSample, collate
from retinalab.inference.saliency.maps import USUAL_METHODS, saliency_map, why_not
from retinalab.inference.saliency.names import METHODS
from retinalab.inference.saliency.score import NoMeaning

_LONGEST = 320


def report_example(
    ensemble: Ensemble, sources: Source | Sequence[Source], among: list[str], covariates: np.ndarray | None = None
) -> tuple[str, np.ndarray] | None:
    """Return a caption and a saliency overlay, or None if no method applies.

    Args:
        ensemble: The model.
        sources: A sample's images. The first is drawn.
        among: The classes or labels, of which the likeliest is explained; or the number's name.
        covariates: The sample's encoded covariates, (k,). They are ignored if the model takes none.
    """
    methods = [method for method in USUAL_METHODS if why_not(ensemble, method) is None]
    if not (methods and among):  # the absence of a label is no output of the model
        return None
    sources = [sources] if isinstance(sources, Source) else sources
    images = tuple(PreprocessedImage.of(source, ensemble.recipe) for source in sources)
    sample = PreprocessedSample(images, covariates if ensemble.form.covariates else None)
    label, remark = among[0], ""
    if len(among) > 1:
        output = Backend(next(ensemble.buffers()).device).run(ensemble, *collate([sample]))[0]
        label = max(among, key=dict(zip(ensemble.classes, output, strict=True)).__getitem__)
        remark = f" for {label}"
    for method in methods:
        with suppress(NoMeaning):
            found = saliency_map(ensemble, images[0], method, label, sample=sample)
            if found.values.any():
                return METHODS[method] + remark, found.overlay(_LONGEST)
    return None
