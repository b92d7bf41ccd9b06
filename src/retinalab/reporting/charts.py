"""Charts of curves. Each function returns a figure, which `drawing.rendered` saves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from retinalab.reporting.drawing import COLOURS, GREY, label

Curve = tuple[str, np.ndarray, np.ndarray]
Point = tuple[str, float, float]
_DASHES = ("-", "--", ":")  # with the colours, they tell 24 curves apart


def roc(curves: list[Curve], point: Point | None = None) -> Figure:
    """Draw ROC curves, each given as (name, false positive rate, true positive rate), and an operating point."""
    figure, axes = _unit_square("1 - specificity", "Sensitivity")
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1)
    draw_curves(axes, curves, point)
    return figure


def precision_recall(curves: list[Curve], point: Point | None = None, chance: float | None = None) -> Figure:
    """Draw precision-recall curves, each given as (name, recall, precision), with the precision of guessing."""
    figure, axes = _unit_square("Recall (sensitivity)", "Precision (PPV)")
    if chance is not None:
        axes.plot([0, 1], [chance] * 2, ":", color=GREY, lw=1)
    draw_curves(axes, curves, point, drawstyle="steps-pre")
    return figure


def calibration(bins: pd.DataFrame, x: str, y: str, remark: str) -> Figure:
    """Draw a reliability diagram from `predicted`, `observed`, `low` and `high`, with these axis labels."""
    figure, axes = _unit_square(x, y)
    ideal = axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1)[0]
    axes.vlines(bins.predicted, bins.low, bins.high, color=COLOURS[0], lw=0.8)
    line = axes.plot(bins.predicted, bins.observed, "o-", lw=1.2, ms=4)[0]
    legend(axes, [line, ideal], [f"{len(bins)} groups, with 95% intervals{remark}", "Ideal"])
    return figure


def decision_curve(threshold: list[float], model: list[float], treat_all: list[float]) -> Figure:
    """Draw the net benefit of the model, and of referring everyone or no one, against the threshold probability."""
    figure, axes = new_axes("Threshold probability", "Net benefit")
    lines = [
        axes.plot(threshold, model, lw=1.6, zorder=3)[0],
        axes.plot(threshold, treat_all, "--", lw=1.2)[0],
        axes.plot([0, 1], [0, 0], ":", color=GREY, lw=1)[0],
    ]
    top = max(np.nanmax(np.array([model, treat_all], float)), 0.01)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.2 * top, 1.08 * top))
    legend(axes, lines, ["Model", "Refer all", "Refer none"])
    return figure


def history(folds: list[pd.DataFrame], columns: dict[str, str], y: str) -> Figure:
    """Draw a thin line per fold and column, against the histories' first column."""
    step = folds[0].columns[0]
    figure, axes = new_axes(step.capitalize(), y)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    lines = {}
    for (column, name), colour in zip(columns.items(), COLOURS, strict=False):
        for fold in folds:
            style: dict[str, Any] = {"color": colour, "lw": 1, "alpha": 0.7, "marker": "." if len(fold) < 4 else None}
            lines[name] = axes.plot(fold[step], fold.get(column, fold[step] * np.nan), **style)[0]
    legend(axes, list(lines.values()), list(lines))
    return figure


def new_axes(x: str, y: str) -> tuple[Figure, Axes]:
    """Return a square figure and its axes, which have these labels."""
    figure = Figure(figsize=(3.5, 3.5))  # one column of a journal
    return figure, figure.add_axes((0.17, 0.17, 0.8, 0.8), xlabel=x, ylabel=y)


def _unit_square(x: str, y: str) -> tuple[Figure, Axes]:
    figure, axes = new_axes(x, y)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure, axes


def draw_curves(axes: Axes, curves: list[Curve], point: Point | None, **style: Any) -> None:
    """Draw curves that can be told apart, and an operating point, with their legend."""
    lines, names = [], [label(name, 60) for name, _, _ in curves]
    for place, (_, x, y) in enumerate(curves):
        lines += axes.plot(x, y, _DASHES[place // len(COLOURS) % len(_DASHES)], lw=1.5, **style)
    if point:
        lines += axes.plot(point[1], point[2], "o", color=COLOURS[1], ms=6, mec="white")
        names.append(point[0])
    if 0 < len(lines) <= len(COLOURS) * len(_DASHES):
        legend(axes, lines, names)


def legend(axes: Axes, lines: list[Any], names: list[str]) -> None:
    """Put the legend below the chart, where it hides no curve."""
    columns = max(min(46 // (max(map(len, names)) + 5), 3), 1)
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(-0.17, -0.16), ncols=columns, columnspacing=1)
