"""What reports and comparisons show of a number."""

from functools import partial

import pandas as pd

from retinalab.evaluation.curves import error_curve
from retinalab.reporting import number_charts
from retinalab.reporting.charts import Curve
from retinalab.reporting.layout import Drawings, Layout
from retinalab.reporting.wording import Metrics, number
from retinalab.targets.kinds import target_of


def _task(metrics: Metrics) -> str:
    name = metrics["measure"] or metrics["quantity"]
    return f"Estimating {'a number' if name == 'label' else name}"


def _baseline(metrics: Metrics) -> str:
    median = metrics["median"]
    whose = "training labels" if median["of_training"] else "test labels, as those of training are not known"
    about = "about " * (median["of_training"] and len(metrics["folds"]) > 1)
    return f"The baseline ignores the image and answers {about}{median['value']:.4g}, the median of the {whose}."


def _methods(metrics: Metrics) -> list[str]:
    whose = "training" if metrics["median"]["of_training"] else "test"
    return [f"The mean absolute error was compared, on the same patients, with that of guessing the {whose} median."]


def _figures(metrics: Metrics, table: pd.DataFrame) -> Drawings:
    first = table[table.repeat == table.repeat.min()]
    points = first.label.to_numpy(float), first.prediction.to_numpy(float), metrics["quantity"]
    return {
        "scatter": partial(number_charts.scatter, *points),
        "bland_altman": partial(number_charts.bland_altman, *points, metrics["pooled"], metrics["ci95"]),
        "errors": partial(number_charts.errors, _error_curves(metrics, table)),
    }


def _error_curves(metrics: Metrics, table: pd.DataFrame) -> list[Curve]:
    guesses = target_of(table).baseline_table(table)
    return [
        (f"{name} (MAE {number(scores['mae'])})", *error_curve(each))
        for name, scores, each in (("Model", metrics["pooled"], table), ("Median", metrics["baseline"], guesses))
        if each is not None
    ]


NUMBER_LAYOUT = Layout(
    "number.html",
    lambda metrics: ["mae", "rmse", "bias", "r2"],
    _figures,
    "Size of the errors",
    error_curve,
    number_charts.errors,
    task=_task,
    baseline=_baseline,
    methods=_methods,
)
