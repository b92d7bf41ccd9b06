"""A run's report: the page, the figures, the tables and the methods paragraph."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from retinalab.evaluation.score_names import SHORT_NAMES, score_name
from retinalab.reporting import charts, diagrams
from retinalab.reporting.config import METHODS, PAGE, ReportConfig
from retinalab.reporting.drawing import rendered
from retinalab.reporting.headline import FIRST_NOTES, headline
from retinalab.reporting.layout import Drawings
from retinalab.reporting.layouts import LAYOUTS
from retinalab.reporting.methods import details_of, methods_of
from retinalab.reporting.pages import render_page
from retinalab.reporting.results import Results
from retinalab.reporting.search_table import plan_of, search_table
from retinalab.reporting.spreadsheets import as_csv, as_workbook
from retinalab.reporting.tables import all_gaps, site_groups, site_heading, table_1, tables_of
from retinalab.reporting.wording import Metrics, counted, cue_rows, joined, supports, unit_of


def report_files(
    results: Results, metrics: Metrics, config: ReportConfig, examples: dict[str, list[dict[str, Any]]] | None = None
) -> dict[str, bytes]:
    """Make every file of a report.

    Args:
        results: The predictions, and what is known of them.
        metrics: Their metrics.json.
        config: The settings.
        examples: The pictures to show, by section.

    Returns:
        The files' contents by their paths in the run folder.
    """
    top, layout = headline(metrics), LAYOUTS[metrics["target"]]
    methods = methods_of(metrics, results.config, results.provenance)
    drawings = layout.figures(metrics, results.table) | _common_figures(metrics, top.scores)
    figures = {name: rendered(draw, list(dict.fromkeys(["svg", *config.formats]))) for name, draw in drawings.items()}
    tables = tables_of(metrics, top.scores, layout.tables(metrics) | {"tried": search_table(metrics)})
    # That a column names nobody is only a judgement, so a page without ids keeps to columns that are known or chosen.
    columns = None if config.images else [*metrics["table_1"]["demographics"], *metrics["subgroups"]]
    notes = metrics["notes"] if config.images else [note["text"] for note in metrics["notes_without_ids"]]
    page = render_page(
        layout.template,
        m=metrics,
        top=top,
        notes=notes[:FIRST_NOTES],
        other_notes=notes[FIRST_NOTES:],
        figures={name: files["svg"] for name, files in figures.items()},
        tables=tables | {"table_1": table_1(metrics, columns)},
        gaps=[gap["statement"] for _, gap in all_gaps(metrics) if gap["beyond_chance"]],
        tested=joined(list(dict.fromkeys(score_name(gap["metric"]) for _, gap in all_gaps(metrics)))),
        training=_history_charts(results.histories),
        plan=plan_of(metrics),
        examples=examples or {},
        cues=cue_rows(metrics["cues"]),
        methods=methods,
        details=details_of(metrics, results.provenance),
    )
    return {
        PAGE: page.encode("utf-8", "backslashreplace"),
        **{f"figures/{name}.{kind}": files[kind] for name, files in figures.items() for kind in config.formats},
        **{f"tables/{name}.csv": as_csv(each) for name, each in tables.items()},
        "tables/tables.xlsx": as_workbook(tables),
        METHODS: methods.as_markdown().encode("utf-8", "backslashreplace"),
    }


def _common_figures(metrics: Metrics, headlines: list[str]) -> Drawings:
    sections = {f"{site_heading(metrics)} (left out in turn)": site_groups(metrics)}
    sections |= {name: found["groups"] for name, found in metrics["subgroups"].items()}
    unit = unit_of(metrics)
    sections = {
        name: [each | {"count": each["samples"]} for each in groups] for name, groups in sections.items() if groups
    }
    figures: Drawings = {
        "flow": partial(
            diagrams.flow_diagram,
            metrics["flow"],
            {
                name: f"{count}" if unit == "image" else counted(count, unit)
                for name, count in supports(metrics).items()
            },
        )
    }
    if sections:
        everyone = metrics | {"name": "All", "count": metrics["samples"]}
        figures["forest"] = partial(diagrams.forest, everyone, sections, headlines[:3], f"{unit.capitalize()}s")
    return figures


def _history_charts(histories: Sequence[pd.DataFrame]) -> dict[str, bytes]:
    logged = list(histories[0]) if histories else []
    # R² is on another scale than the errors, and accuracy says little beside AUROC and F1.
    scores = {f"val_{key}": name for key, name in SHORT_NAMES.items() if key not in ("r2", "accuracy")}
    wanted = {
        "Loss": {"train_loss": "training", "val_loss": "validation"},
        "Validation score": scores,
        "Search: squared error on held-out patients": {"fitness": "best member so far"},
    }
    return {
        title: rendered(partial(charts.history, list(histories), columns, title.partition(":")[0]))["svg"]
        for title, names in wanted.items()
        if (columns := {column: name for column, name in names.items() if column in logged})
    }
