"""A comparison in the terminal, and as CSV, LaTeX and HTML."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.tables import write_table
from retinalab.evaluation.comparison import Comparison
from retinalab.files import write_text
from retinalab.outputs import Outputs
from retinalab.reporting import charts
from retinalab.reporting.pages import write_page
from retinalab.reporting.terminal import print_table
from retinalab.reporting.wording import SCORE_NAMES, number
from retinalab.targets.pixel_metrics import is_pixel_table


def print_comparison(comparison: Comparison) -> None:
    table = _worded(comparison)
    print_table(_title(comparison), "", list(table), table.to_numpy().tolist(), _method(comparison), comparison.notes)


def comparison_paths(out: Path) -> list[Path]:
    """The CSV, LaTeX and HTML files of a comparison in the folder `out`."""
    return [out / f"comparison.{suffix}" for suffix in ("csv", "tex", "html")]


def write_comparison(comparison: Comparison, out: Path) -> None:
    """Write the three files of a comparison, or raise an InputError if one would replace a file of the user's."""
    csv, latex, page = paths = comparison_paths(out)
    outputs = Outputs()
    outputs.check(paths)
    names = pd.DataFrame({"run": [run.name for run in comparison.runs], "metric": comparison.metric})
    with outputs.replacing(csv) as scratch:
        write_table(scratch, pd.concat([names, comparison.settings, comparison.scores], axis=1))
    with outputs.replacing(latex) as scratch:
        write_text(scratch, _latex(_worded(comparison)))
    with outputs.replacing(page) as scratch:
        _write_html(scratch, comparison)


def _write_html(path: Path, comparison: Comparison) -> None:
    shown = comparison.runs[: len(charts.COLOURS)]
    labels = [f"{run.name}: " + ", ".join(row) for run, row in zip(shown, comparison.settings.to_numpy(), strict=False)]
    if is_pixel_table(shown[0].test):
        title, draw, curves = (
            "Precision and recall",
            charts.precision_recall,
            [charts.pixel_curve(r.test) for r in shown],
        )
    else:
        title, draw, curves = "ROC", charts.roc, [_mean_roc(run.test) for run in shown]
    write_page(
        path,
        "comparison.html",
        title=_title(comparison),
        table=_worded(comparison),
        method=_method(comparison),
        notes=comparison.notes,
        curves={title: draw([(label, *curve) for label, curve in zip(labels, curves, strict=True)])},
    )


def _latex(table: pd.DataFrame) -> str:
    latex = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1).to_latex(hrules=True)
    # What pandas leaves: the default font has other signs for <, > and |, and a row's first [ or * joins the \\ above.
    signs = str.maketrans({"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"})
    return re.sub(r"(?m)^(?=[\[*])", "{}", latex.translate(signs))


def _title(comparison: Comparison) -> str:
    data = dict.fromkeys(run.metrics["data"] for run in comparison.runs)
    return f"{SCORE_NAMES[comparison.metric]} on {' and '.join(data)}"


def _method(comparison: Comparison) -> str:
    paired = " Differences are from the first run, on the same resamples." * ("p" in comparison.scores)
    return f"Ranked by validation score. 95% intervals come from resampling patients.{paired}"


def _worded(comparison: Comparison) -> pd.DataFrame:
    scores = comparison.scores.astype(object).where(comparison.scores.notna(), None)

    def with_interval(name: str) -> list[str]:
        rows = scores[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        return ["" if row[0] is None else "{} ({} to {})".format(*map(number, row)) for row in rows]

    table = pd.concat([pd.Series([run.name for run in comparison.runs], name="Run"), comparison.settings], axis=1)
    table["Validation"] = [number(value) for value in scores.validation]
    table["Test"] = with_interval("test")
    if comparison.scores.fold_sd.notna().any():
        table["Folds: mean (SD)"] = [f"{number(row.fold_mean)} ({number(row.fold_sd)})" for row in scores.itertuples()]
    if "p" in scores:
        table["Difference"] = with_interval("difference")
        table["p (Holm)"] = ["" if p is None else f"{p:.2g}" for p in scores.p_holm]
    return table


def _mean_roc(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The one curve of two classes; the mean over more."""
    curves = [(mistaken, recall) for _, mistaken, recall, _ in charts.class_curves(table)]
    if len(curves) < 2:
        return curves[0] if curves else (np.empty(0), np.empty(0))
    grid = np.linspace(0, 1, 201)
    return np.r_[0, grid], np.r_[0, np.mean([np.interp(grid, *curve) for curve in curves], axis=0)]
