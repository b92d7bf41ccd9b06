"""Tables of results in the terminal."""

import sys
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from retinalab.evaluation.score_names import score_name
from retinalab.reporting.wording import Metrics, counted, number, span
from retinalab.run_files import read_metrics


def announce(folder: Path) -> None:
    """Print the first screen of the results in a folder, and the path of their report."""
    print_scores(read_metrics(folder))
    print(f"Report: {folder / 'report.html'}", flush=True)


def print_scores(metrics: Metrics) -> None:
    """Print a run's first screen, given its metrics.json."""
    from retinalab.reporting.headline import FIRST_NOTES, headline  # other commands' tables need no matplotlib

    top, notes, baseline = headline(metrics), metrics["notes"], metrics["baseline"]
    more = [f"The report has {counted(len(notes) - FIRST_NOTES, 'more note')}."] * (len(notes) > FIRST_NOTES)
    print_table(
        top.title,
        "\n".join(f"{name}: {text}" for name, text in top.facts.items()),
        ["", "Score", "95% interval", "Baseline"],
        [
            [score_name(key), number(metrics["pooled"][key]), span(metrics["ci95"][key]), number(baseline.get(key))]
            for key in top.scores
        ],
        f"{top.verdict}\n{top.reading}",
        notes[:FIRST_NOTES] + more,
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
