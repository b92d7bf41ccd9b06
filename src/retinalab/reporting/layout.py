"""What a kind of target must provide for reports and comparisons."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from retinalab.reporting import charts
from retinalab.reporting.drawing import rendered
from retinalab.reporting.tables import Table
from retinalab.reporting.wording import Metrics

Drawings = dict[str, Callable[[], Figure]]  # by the names of their files


@dataclass(frozen=True)
class Layout:
    """The parts of a page that depend on the target.

    Attributes:
        template: The report's template.
        headlines: Returns the scores of the first screen, of which the forest plot shows the first three.
        figures: Returns this kind's own figures, given metrics.json and the predictions table.
        curve_title, curve, chart: The one curve by which runs are compared: its title, how to compute it from a
            predictions table, and how to draw several.
        task: Returns a line on what is predicted.
        baseline: Returns a sentence on what the baseline does.
        tables: Returns this kind's own tables, by the names of their files.
        methods: Returns this kind's own sentences for the statistical methods.
    """

    template: str
    headlines: Callable[[Metrics], list[str]]
    figures: Callable[[Metrics, pd.DataFrame], Drawings]
    curve_title: str
    curve: Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]
    chart: Callable[[list[charts.Curve]], Figure]
    task: Callable[[Metrics], str]
    baseline: Callable[[Metrics], str]
    tables: Callable[[Metrics], dict[str, Table]] = lambda metrics: {}
    methods: Callable[[Metrics], list[str]] = lambda metrics: []

    def draw_curves(self, curves: list[charts.Curve]) -> bytes:
        """Return a chart of several runs' curves, as SVG."""
        return rendered(partial(self.chart, curves))["svg"]
