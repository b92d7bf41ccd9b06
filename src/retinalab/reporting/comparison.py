"""A comparison in the terminal, and as CSV, LaTeX and HTML."""

import re
from functools import partial
from pathlib import Path

import pandas as pd

from retinalab.data.tables import write_table
from retinalab.evaluation.comparison import Comparison
from retinalab.evaluation.score_names import SCORE_NAMES, score_name
from retinalab.files import plain, write_text
from retinalab.outputs import Outputs
from retinalab.reporting import charts, diagrams
from retinalab.reporting.drawing import rendered
from retinalab.reporting.layouts import LAYOUTS
from retinalab.reporting.pages import write_page
from retinalab.reporting.tables import Cell, Estimate, Table
from retinalab.reporting.terminal import print_table
from retinalab.reporting.wording import number, unit_of
from retinalab.targets.base import higher_is_better

_SETTINGS_BESIDE_SCORES = 3  # including the model


def print_comparison(comparison: Comparison) -> None:
    """Print the table of a comparison, with its notes."""
    table, apart = _worded(comparison).map(str), _settings_apart(comparison)
    scores = table.drop(columns=apart)
    print_table(_title(comparison), "", list(scores), scores.to_numpy().tolist(), _method(comparison), comparison.notes)
    if apart:
        print_table("Settings that differ", "", ["Run", *apart], table[["Run", *apart]].to_numpy().tolist(), "", [])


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
        write_text(scratch, _latex(_worded(comparison).map(str)))
    with outputs.replacing(page) as scratch:
        _write_html(scratch, comparison)


def _settings_apart(comparison: Comparison) -> list[str]:
    """Return the settings that get a table of their own, as many would push the scores out of sight."""
    return list(comparison.settings)[1:] if comparison.settings.shape[1] > _SETTINGS_BESIDE_SCORES else []


def _write_html(path: Path, comparison: Comparison) -> None:
    shown = comparison.runs[: len(charts.COLOURS)]
    table, apart = _worded(comparison), _settings_apart(comparison)
    beside = comparison.settings.drop(columns=apart).to_numpy()
    labels = [f"{run.name}: " + ", ".join(row) for run, row in zip(shown, beside, strict=False)]
    layout = LAYOUTS[shown[0].target.kind]
    curves = [
        (label, *own.curve(run.test))
        for label, run in zip(labels, shown, strict=True)
        if (own := LAYOUTS[run.target.kind]).chart is layout.chart
    ]
    scores = table.drop(columns=apart)
    write_page(
        path,
        "comparison.html",
        title=_title(comparison),
        tables={
            "runs": Table("", list(scores), scores.to_numpy().tolist()),
            "settings": Table("", ["Setting", *table.Run], [[key, *table[key]] for key in apart]),
        },
        method=_method(comparison),
        notes=comparison.notes,
        figures={"forest": _forest(comparison), "curves": layout.draw_curves(curves)},
        curve_title=layout.curve_title + f" (the first {len(shown)} runs)" * (len(shown) < len(comparison.runs)),
    )


def _forest(comparison: Comparison) -> bytes:
    """Draw each run's test score. The first row is the reference, or else the best run."""
    key, scores = comparison.metric, plain(comparison.scores.to_dict("records"))
    rows = [
        {
            "name": run.name,
            "count": f"{row['test_images']:.0f}",
            "pooled": {key: row["test"]},
            "ci95": {key: [row["test_low"], row["test_high"]]},
        }
        for run, row in zip(comparison.runs, scores, strict=True)
    ]
    first = rows.pop(next((place for place, run in enumerate(comparison.runs) if run is comparison.reference), 0))
    return rendered(partial(diagrams.forest, first, {"": rows}, [key], "Tested"))["svg"]


def _latex(table: pd.DataFrame) -> str:
    latex = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1).to_latex(hrules=True)
    # pandas does not escape <, > and |, which the default font misprints, or a leading [ or *, which \\ would consume.
    signs = str.maketrans({"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"})
    return re.sub(r"(?m)^(?=[\[*])", "{}", latex.translate(signs))


def _title(comparison: Comparison) -> str:
    data = dict.fromkeys(run.metrics["data"] for run in comparison.runs)
    return f"{SCORE_NAMES.get(comparison.metric) or score_name(comparison.metric)} on {' and '.join(data)}"


def _method(comparison: Comparison) -> str:
    first, unit = comparison.scores.iloc[0], unit_of(comparison.runs[0].metrics)
    sentences = [] if comparison.ranked_by == "given" else [f"Ranked by {comparison.ranked_by} score."]
    sentences += ["Lower is better."] * (not higher_is_better(comparison.metric))
    if reference := comparison.reference:
        sizes = {part: first[f"{part}_images"] for part in ("validation", "test")}
        shared = " and ".join(f"{size:.0f} {part} {unit}s" for part, size in sizes.items() if size > 0)
        sentences.append(f"The runs are scored on the same {shared}.")
    sentences.append("The 95% confidence intervals allow for several images of one patient.")
    if reference and comparison.tests:
        corrected = f"; p has Holm's correction for {comparison.tests} tests" * (comparison.tests > 1)
        sentences.append(f"Differences are in test score, from run {reference.name}{corrected}.")
    return " ".join(sentences)


def _worded(comparison: Comparison) -> pd.DataFrame:
    scores = comparison.scores.astype(object).where(comparison.scores.notna(), None)

    def with_interval(name: str) -> list[Cell]:
        rows = scores[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        return [
            "" if value is None else Estimate(value, None if low is None else [low, high]) for value, low, high in rows
        ]

    table = pd.concat([pd.Series([run.name for run in comparison.runs], name="Run"), comparison.settings], axis=1)
    units = {unit_of(run.metrics) for run in comparison.runs}
    for part in ("validation", "test"):
        table[part.capitalize()] = with_interval(part)
        if not comparison.reference:
            table[f"{part.capitalize()} {'images' if units == {'image'} else 'samples'}"] = [
                f"{size or 0:.0f}" for size in scores[f"{part}_images"]
            ]
    if comparison.scores.fold_sd.notna().any():
        table["Folds: mean (SD)"] = [f"{number(row.fold_mean)} ({number(row.fold_sd)})" for row in scores.itertuples()]
    if "p" in scores:
        table["Difference"] = with_interval("difference")
        table["p (Holm)"] = ["" if p is None else f"{p:.2g}" for p in scores.p_holm]
    return table
