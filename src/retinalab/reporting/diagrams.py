"""The confusion matrix, the forest plot and the flow diagram. Each function returns a figure."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.ticker import MaxNLocator

from retinalab.evaluation.score_names import UNBOUNDED, score_name
from retinalab.evaluation.score_text import rounded
from retinalab.reporting.drawing import COLOURS, GREY, label
from retinalab.reporting.wording import sample_size

_MOST_WRITTEN_CLASSES, _MOST_FOREST_ROWS = 20, 120
_ROW, _LINE = 0.2, 0.16  # the heights of a forest's row and of a line of text, in inches
Group = dict[str, Any]  # with `name`, `count`, `pooled` and `ci95`


def confusion_matrix(counts: np.ndarray, classes: list[str]) -> Figure:
    """Draw counts of shape (label, prediction), shaded by their share of the label's images."""
    side = float(np.clip(0.42 * len(classes), 2.4, 9))
    figure = Figure(figsize=(side, side))
    axes = figure.add_axes((0, 0, 1, 1), xlabel="Prediction", ylabel="Label")
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shades = LinearSegmentedColormap.from_list("", ["#f5f8fa", COLOURS[0]])
    axes.pcolormesh(shares, cmap=shades, vmin=0, vmax=1, edgecolors="white", lw=0.8)
    is_written, names = len(classes) <= _MOST_WRITTEN_CLASSES, [label(name, 24) for name in classes]
    for (row, column), count in np.ndenumerate(counts if is_written else counts[:0]):
        text = f"{count}\n{shares[row, column]:.0%}" if len(classes) <= 4 else f"{count}"
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=9 - (len(classes) > 4))
    places, size = np.arange(len(classes)) + 0.5, 9 if is_written else 5
    is_crowded = max(map(len, names)) * 0.075 > side / len(classes)
    turned: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(places, names, size=size, **turned)
    axes.set_yticks(places, names, size=size)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def forest(overall: Group, sections: dict[str, list[Group]], keys: list[str], counted: str) -> Figure:
    """Draw a panel for each score, with a first row for `overall`, and one for each group under its section's name.

    `counted` heads the column of the groups' counts.
    """
    rows: list[tuple[str, Group | None]] = [(label(overall["name"]) or "-", overall)]
    for section, groups in sections.items():
        rows += [(label(section), None)] * bool(section)
        rows += [(f"   {label(group['name'])}", group) for group in groups]
    if (more := len(rows) - _MOST_FOREST_ROWS) > 0:
        rows = [*rows[:_MOST_FOREST_ROWS], (f"{more} more rows are in the tables", None)]
    names_width = 0.068 * max(len(name) for name, _ in rows) + 0.7
    longest = max(len(_short(group["pooled"][key] or 0)) for _, group in rows if group for key in keys)
    panel = 1.95 + 0.068 * max(longest - 5, 0)
    width, height = names_width + panel * len(keys), _ROW * (len(rows) + 1)
    figure = Figure(figsize=(width, height))

    def write(x: float, row: int, text: str, **style: Any) -> None:
        figure.text(x / width, 1 - (row + 1.5) * _ROW / height, text, va="center", size=8, **style)

    write(names_width - 0.15, -1, counted, ha="right", weight="bold")
    for row, (name, group) in enumerate(rows):
        write(0, row, name.strip(), weight="bold") if name[0] != " " else write(0.1, row, name.strip())
        if group:
            write(names_width - 0.15, row, str(group["count"]), ha="right")
    for place, key in enumerate(keys):
        left = names_width + panel * place
        write(left + 0.68, -1, score_name(key), ha="center", weight="bold")
        axes = figure.add_axes((left / width, 0, 1.35 / width, 1 - _ROW / height), ylim=(len(rows) - 0.5, -0.5))
        scored = {row: group for row, (_, group) in enumerate(rows) if group}
        _forest_panel(axes, scored, key)
        for row, group in scored.items():
            write(left + 1.42, row, "n/a" if (value := group["pooled"][key]) is None else _short(value))
    return figure


def _short(value: float) -> str:
    return rounded(value, 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0)


def _forest_panel(axes: Axes, groups: dict[int, Group], key: str) -> None:
    rows = list(groups)
    values = np.array([group["pooled"][key] for group in groups.values()], float)
    low, high = np.array([group["ci95"][key] or (None, None) for group in groups.values()], float).T
    if np.isfinite(values[0]):
        axes.axvline(values[0], color=GREY, ls=":", lw=1)
    axes.hlines(rows, low, high, color=COLOURS[0], lw=1.2)
    axes.plot(values[1:], rows[1:], "s", color=COLOURS[0], ms=4, clip_on=False)
    axes.plot(values[0], 0, "D", color=COLOURS[1], ms=5, clip_on=False)
    if key in UNBOUNDED:
        axes.set(xlim=_range(values, low, high), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(3))
    else:
        start = 0.4 if np.nanmin([*low, *values, 1]) >= 0.4 else 0
        axes.set(xlim=(start, 1), xticks=[0.4, 0.6, 0.8, 1] if start else [0, 0.5, 1], yticks=[])
    axes.tick_params(labelsize=8)
    axes.spines["left"].set_visible(False)


def _range(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[float, float]:
    """Return an axis that holds all the values, and their intervals but for the far ends of a tiny group's."""
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    widths = (high - low)[np.isfinite(high - low)]
    usual = (float(np.median(widths)) if len(widths) else 0) or 1
    least, most = np.nanmin([*low, *values]), np.nanmax([*high, *values])
    return max(least, values.min() - 2 * usual) - usual / 10, min(most, values.max() + 2 * usual) + usual / 10


def flow_diagram(stages: list[dict[str, Any]], classes: dict[str, str]) -> Figure:
    """Draw the stages of `flow` from the top down, with what leaves each at the side, and the scored classes."""
    boxes, arrows, top = [], [], 0.0  # in inches, from the top left
    for stage in stages:
        lines = [stage["stage"], sample_size(stage["images"], stage["patients"])]
        if stage is stages[-1] and len(classes) <= _MOST_WRITTEN_CLASSES:
            lines += [f"{label(name, 26)}: {count}" for name, count in classes.items()]
        boxes.append((0.0, top, 2.4, lines))
        top += _height(lines)
        if stage is stages[-1]:
            break
        gap = 0.35
        if left_out := stage["left_out"]:
            lines = [f"Not scored: {sum(each['images'] for each in left_out)}"]
            for each in left_out:
                lines += textwrap.wrap(f"{each['images']} that {each['reason']}", 48, subsequent_indent="    ")
            boxes.append((2.0, top + 0.15, 3.2, lines))
            gap = _height(lines) + 0.3
            arrows.append(((1.2, top + gap / 2), (2.0, top + gap / 2)))
        arrows.append(((1.2, top), (1.2, top + gap)))
        top += gap
    width = max(left + across for left, _, across, _ in boxes)
    figure = Figure(figsize=(width, top))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(top, 0))
    axes.set_axis_off()
    for left, y, across, lines in boxes:
        fill, edge = ("#f6f6f4", GREY) if left else ("#eef5f9", COLOURS[0])
        axes.add_patch(Rectangle((left, y), across, _height(lines), fc=fill, ec=edge, lw=0.9, clip_on=False))
        for place, line in enumerate(lines):
            weight = "normal" if place else "bold"
            x = left + 0.12 + 0.03 * (len(line) - len(line.lstrip()))
            axes.text(x, y + 0.08 + (place + 0.5) * _LINE, line.strip(), va="center", size=8, weight=weight)
    for start, end in arrows:
        axes.add_patch(FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=9, shrinkA=0, shrinkB=0, fc="k"))
    return figure


def _height(lines: list[str]) -> float:
    return _LINE * len(lines) + 0.16
