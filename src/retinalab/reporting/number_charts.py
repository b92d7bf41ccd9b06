"""Charts of a predicted number. Each function returns a figure, which `drawing.rendered` saves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from retinalab.reporting.charts import Curve, draw_curves, legend, new_axes
from retinalab.reporting.drawing import COLOURS, GREY, label
from retinalab.reporting.wording import number

_MOST_VECTOR_POINTS = 2000  # more make an SVG file slow to open


def scatter(labels: np.ndarray, predictions: np.ndarray, name: str) -> Figure:
    """Draw the predictions against the labels, each (samples,), with the line of equality."""
    figure, axes = new_axes(f"Label: {label(name)}" if name != "label" else "Label", "Prediction")
    _draw_points(axes, labels, predictions)
    both = [*axes.get_xlim(), *axes.get_ylim()]
    ends = (min(both), max(both))
    axes.set(xlim=ends, ylim=ends)
    legend(axes, axes.plot(ends, ends, ":", color=GREY, lw=1), ["Equality"])
    return figure


def bland_altman(
    labels: np.ndarray, predictions: np.ndarray, name: str, scores: dict[str, Any], intervals: dict[str, Any]
) -> Figure:
    """Draw each error against the mean of label and prediction, with the bias and the limits of agreement.

    Args:
        labels, predictions: (samples,).
        name: What they measure.
        scores, intervals: The `pooled` and `ci95` of metrics.json. The intervals are shaded.
    """
    figure, axes = new_axes(
        "Mean of label and prediction", "Prediction - label" + f": {label(name, 16)}" * (name != "label")
    )
    _draw_points(axes, (labels + predictions) / 2, predictions - labels)
    axes.axhline(0, color=GREY, ls=":", lw=1)
    lines = {}
    for key in ("bias", "loa_lower", "loa_upper"):
        if scores[key] is not None:
            lines[key] = axes.axhline(scores[key], color=COLOURS[1], ls="-" if key == "bias" else "--", lw=1.1)
        if intervals[key]:
            axes.axhspan(*intervals[key], color="#fae6d7", lw=0, zorder=0)
    names = [
        f"Bias {number(scores['bias'])}",
        f"Limits of agreement {number(scores['loa_lower'])} to {number(scores['loa_upper'])}",
    ]
    legend(axes, [*lines.values()][:2], names[: len(lines)])
    return figure


def errors(curves: list[Curve]) -> Figure:
    """Draw curves that are each given as (name, absolute error, fraction of the predictions within it)."""
    figure, axes = new_axes("Absolute error", "Fraction within this error")
    draw_curves(axes, curves, None, drawstyle="steps-post")
    axes.set(ylim=(-0.02, 1.02))
    return figure


def _draw_points(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    size, opacity = np.interp(np.log10(len(x)), [2, 3.5], [4, 2]), np.interp(np.log10(len(x)), [2, 4], [0.7, 0.2])
    axes.plot(x, y, "o", color=COLOURS[0], ms=size, mew=0, alpha=opacity, rasterized=len(x) > _MOST_VECTOR_POINTS)
