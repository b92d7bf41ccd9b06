"""Tables of results in the terminal."""

import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from retinalab.reporting.wording import averaging, number, shown_scores, span

_LEFT_TO_THE_REPORT = ("f1_macro", "f1_weighted", "brier")


def print_scores(metrics: dict[str, Any]) -> None:
    """Print the main scores in a run's metrics.json, with their confidence intervals and baselines."""
    print_table(
        f"{metrics['model']} on {metrics['data']}",
        f"{metrics['protocol']}: {metrics['images']} test images of {metrics['patients']} patients",
        ["", "Score", "95% interval", f"Always {metrics['majority_class']}"],
        [
            [name, number(metrics["pooled"][key]), span(metrics["ci95"][key]), number(metrics["baseline"][key])]
            for key, name in shown_scores(metrics).items()
            if key not in _LEFT_TO_THE_REPORT
        ],
        averaging(metrics),
        metrics["notes"],
    )


def print_table(
    title: str, subtitle: str, headings: list[str], rows: list[list[str]], below: str, notes: list[str]
) -> None:
    """Print a titled table, followed by the text `below` and the notes."""
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 1000)
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console.print(f"\n{title}", style="bold")
    for part in (subtitle, table if rows else "", below, *(f"Note: {note}" for note in notes)):
        if part:
            console.print(part)
