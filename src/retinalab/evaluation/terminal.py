"""A run's result as a short table."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from retinalab.evaluation.wording import averaging, number, shown_scores, span

_LEFT_TO_THE_REPORT = ("f1_macro", "f1_weighted", "brier")


def print_scores(metrics: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(f"\n{metrics['model']} on {metrics['data']}", style="bold")
    console.print(f"{metrics['protocol']}: {metrics['images']} test images of {metrics['patients']} patients")
    table = Table("", "Score", "95% interval", f"Always {metrics['majority_class']}", box=box.SIMPLE_HEAD)
    for key, name in shown_scores(metrics).items():
        if key not in _LEFT_TO_THE_REPORT:
            table.add_row(
                name,
                number(metrics["pooled"][key]),
                span(metrics["ci95"][key]),
                number(metrics["baseline"][key]),
            )
    console.print(table)
    console.print(averaging(metrics))
    for note in metrics["notes"]:
        console.print(f"Note: {note}")
