"""Charts of a segmenter's results for each image."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from retinalab.reporting.charts import new_axes
from retinalab.reporting.drawing import COLOURS, label

_MOST_VECTOR_POINTS = 2000  # more make an SVG file slow to open


def strips(groups: Mapping[str, np.ndarray], measure: str) -> Figure:
    """Draw each group's values from 0 to 1 as points, over a box from quartile to quartile. NaN is left out."""
    figure, axes = new_axes("", measure)
    known = [values[~np.isnan(values)] for values in groups.values()]
    for place, values in enumerate(known):
        across = place + np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
        is_dense = len(values) > _MOST_VECTOR_POINTS
        axes.plot(across, values, "o", color=COLOURS[0], ms=3, mew=0, alpha=0.5, rasterized=is_dense, zorder=1)
    places, median = range(len(known)), {"color": COLOURS[1], "lw": 1.5}
    axes.boxplot(known, positions=places, widths=0.55, whis=0, showfliers=False, showcaps=False, medianprops=median)
    rotation, anchor = (25, "right") if len(known) > 2 else (0, "center")
    axes.set_xticks(places, [label(name, 24) for name in groups], rotation=rotation, ha=anchor)
    axes.set_ylim(-0.02, 1.02)
    return figure
