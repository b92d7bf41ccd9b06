"""A comparison in the terminal, and as CSV, LaTeX and HTML."""

import re
from pathlib import Path

import pandas as pd

from retinalab.data.tables import write_table
from retinalab.evaluation.comparison import Comparison
from retinalab.files import write_text
from retinalab.outputs import Outputs
from retinalab.reporting import charts
from retinalab.reporting.layouts import LAYOUTS
from retinalab.reporting.pages import write_page
from retinalab.reporting.terminal import print_table
from retinalab.reporting.wording import SCORE_NAMES, number


def print_comparison(comparison: Comparison) -> None:
    """Print the table of a comparison, with its notes."""
    table = _worded(comparison)
    print_table(_title(comparison), "", list(table), table.to_numpy().tolist(), _method(comparison), comparison.notes)


def comparison_paths(out: Path) -> list[Path]:
    """Return the paths of a comparison's CSV, LaTeX and HTML files in the folder `out`."""
    return [out / f"comparison.{suffix}" for suffix in ("csv", "tex", "html")]


def write_comparison(comparison: Comparison, out: Path) -> None:
    """Write the three files of a comparison, or raise an InputError if one would replace a file of the user's."""
    csv, latex, page = paths = comparison_paths(out)
    outputs = Outputs()
    outputs.check(paths)
    with outputs.replacing(csv) as scratch:
        write_table(scratch, comparison.table)
    with outputs.replacing(latex) as scratch:
        write_text(scratch, _latex(_worded(comparison)))
    with outputs.replacing(page) as scratch:
        _write_html(scratch, comparison)


def _write_html(path: Path, comparison: Comparison) -> None:
    shown = comparison.runs[: len(charts.COLOURS)]
    labels = [f"{run.name}: " + ", ".join(row) for run, row in zip(shown, comparison.settings.to_numpy(), strict=False)]
    layout = LAYOUTS[shown[0].target.kind]
    curves = [(label, *layout.curve(run.test)) for label, run in zip(labels, shown, strict=True)]
    write_page(
        path,
        "comparison.html",
        title=_title(comparison),
        table=_worded(comparison),
        method=_method(comparison),
        notes=comparison.notes,
        curves={layout.curve_title: layout.draw_curves(curves)},
    )


def _latex(table: pd.DataFrame) -> str:
    latex = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1).to_latex(hrules=True)
    # pandas does not escape <, > and |, which the default font misprints, or a leading [ or *, which \\ would consume.
    signs = str.maketrans({"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"})
    return re.sub(r"(?m)^(?=[\[*])", "{}", latex.translate(signs))


def _title(comparison: Comparison) -> str:
    data = dict.fromkeys(run.metrics["data"] for run in comparison.runs)
    return f"{SCORE_NAMES[comparison.metric]} on {' and '.join(data)}"


def _method(comparison: Comparison) -> str:
    paired = " Differences are from the first run, on the same bootstrap samples." * ("p" in comparison.scores)
    return f"Ranked by validation score. 95% confidence intervals come from a bootstrap over patients.{paired}"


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
