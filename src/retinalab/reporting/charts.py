"""The report's charts, as SVG."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from retinalab.targets.classes import arrays_of

COLOURS = ["#0b6e99", "#d1600f", "#1a8a5c", "#b0457f", "#7a5fc0", "#a58300", "#4aa3cf", "#555555"]
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,  # class names are users' text
}
_Arguments = ParamSpec("_Arguments")
Curve = tuple[str, np.ndarray, np.ndarray]


def chart(draw: Callable[_Arguments, Axes]) -> Callable[_Arguments, bytes]:
    """Decorate a function that draws on axes, so that it uses the report's style and returns SVG bytes."""

    @wraps(draw)
    def as_svg(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> bytes:
        with matplotlib.rc_context(_STYLE):
            svg = io.BytesIO()
            figure = draw(*args, **kwargs).get_figure(root=True)
            assert figure is not None
            figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
        return svg.getvalue()

    return as_svg


def new_axes(x: str, y: str) -> Axes:
    """Return the axes of a new figure, with these axis labels."""
    return Figure(figsize=(3.7, 3.4)).add_axes((0.17, 0.14, 0.8, 0.83), xlabel=x, ylabel=y)


@chart
def roc(curves: list[Curve]) -> Axes:
    """Draw ROC curves, each given as (name, false positive rate, true positive rate)."""
    return _unit_square(new_axes("1 - specificity", "Sensitivity"), curves, diagonal=True)


@chart
def precision_recall(curves: list[Curve]) -> Axes:
    """Draw precision-recall curves, each given as (name, recall, precision)."""
    return _unit_square(new_axes("Recall", "Precision"), curves, drawstyle="steps-pre")


@chart
def calibration(table: pd.DataFrame) -> Axes:
    """Draw the reliability diagram of a predictions table, with bins of equal count."""
    labels, probabilities = arrays_of(table)
    if probabilities.shape[1] == 2:
        axes = new_axes("Predicted probability", "Fraction that is positive")
        stated, happened = probabilities[:, 1], labels == 1
    else:
        axes = new_axes("Probability of the predicted class", "Fraction that is right")
        stated, happened = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.array_split(np.argsort(stated), int(np.clip(table.id.nunique() // 15, min(len(table), 3), 10)))
    means = np.array([(stated[rows].mean(), happened[rows].mean()) for rows in bins])
    return _unit_square(
        axes, [(f"{len(bins)} groups of equal size", means[:, 0], means[:, 1])], diagonal=True, marker="o"
    )


@chart
def history(folds: list[pd.DataFrame], columns: dict[str, str], y: str) -> Axes:
    """Draw a thin line per fold and column, against the histories' first column."""
    step = folds[0].columns[0]
    axes = new_axes(step.capitalize(), y)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    for (column, label), colour in zip(columns.items(), COLOURS, strict=False):
        for number, fold in enumerate(folds):
            style: dict[str, Any] = {"color": colour, "lw": 1, "alpha": 0.7, "marker": "." if len(fold) < 4 else None}
            axes.plot(fold[step], fold.get(column, fold[step] * np.nan), label=None if number else label, **style)
    axes.legend()
    return axes


def _unit_square(axes: Axes, curves: list[Curve], diagonal: bool = False, **style: Any) -> Axes:
    if diagonal:
        axes.plot([0, 1], [0, 1], ":", color="#999999")
    lines = [axes.plot(x, y, lw=1.6, **style)[0] for _, x, y in curves]
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    names = [name[:50] for name, _, _ in curves]
    if len(lines) == 1:
        axes.legend(lines, names, loc="lower right" if diagonal else "lower left")
    elif 1 < len(lines) <= len(COLOURS):  # below the chart, where it hides no curve
        columns = 2 if max(map(len, names)) < 20 else 1
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(-0.05, -0.16), ncols=columns)
    return axes
