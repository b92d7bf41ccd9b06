"""The tables of a report, as data that the page, the CSV files and the workbook all show."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from retinalab.errors import listing
from retinalab.evaluation.score_names import score_name
from retinalab.reporting.wording import (
    Metrics,
    averaging,
    capitalised,
    number,
    patient_rule,
    shown_scores,
    span,
    threshold_in_words,
    unit_of,
)

_PAGE_COLUMNS = 9  # more do not fit across A4


@dataclass(frozen=True)
class Estimate:
    """A score with its 95% confidence interval. Either may be undefined."""

    value: float | None
    ci95: list[float | None] | None

    def __str__(self) -> str:
        return number(self.value) + (f" ({span(self.ci95)})" if self.ci95 else "")


class Level(str):
    """The name of a row that belongs to the heading above it, and is indented."""


Cell = str | int | float | Estimate | None


@dataclass(frozen=True)
class Table:
    """A titled table, with the sentences that stand below it. Its first column names the rows."""

    title: str
    headings: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)

    @property
    def has_intervals(self) -> bool:
        """Whether some cell is an `Estimate`."""
        return any(isinstance(cell, Estimate) for row in self.rows for cell in row)

    def in_blocks(self) -> list[Table]:
        """Return the table cut into blocks of columns that fit a page, each with the rows' names."""
        spans = [slice(start, start + _PAGE_COLUMNS) for start in range(1, len(self.headings), _PAGE_COLUMNS)]
        return [
            replace(self, headings=self.headings[:1] + self.headings[each], rows=[r[:1] + r[each] for r in self.rows])
            for each in spans
        ]


def tables_of(metrics: Metrics, headlines: list[str], own: dict[str, Table]) -> dict[str, Table]:
    """Return the tables that apply to a run, by the names of their files.

    Args:
        metrics: The content of metrics.json.
        headlines: The scores that are given for each fold, site and subgroup.
        own: The tables that only some targets or models have.
    """
    tables = {
        "table_1": table_1(metrics),
        "flow": _flow(metrics),
        "scores": _scores(metrics),
        **own,
        "sites" if site_groups(metrics) else "folds": _folds(metrics, headlines),
        "chosen": _chosen(metrics),
        "subgroups": _subgroups(metrics, headlines),
        "gaps": _gaps(metrics),
        "calibration": _calibration(metrics),
    }
    return {name: table for name, table in tables.items() if table.rows}


def table_1(metrics: Metrics, columns: list[str] | None = None) -> Table:
    """Return Table 1, with all the dataset's own columns that it can show or only these."""
    found = metrics["table_1"]
    rows = [row for row in found["rows"] if columns is None or row["column"] in ("", *columns)]
    notes = list(found["notes"])
    if columns is None and found["not_listed"]:
        notes.append(
            f"Not shown, as they may identify patients or have many values: {listing(found['not_listed'], 30)}."
        )
    elif len(rows) < len(found["rows"]):
        notes.append("tables/table_1.csv has more of the data's columns.")
    cells = [[Level(row["name"]) if row["is_level"] else row["name"], *row["cells"]] for row in rows]
    return Table(
        f"Table 1: the study's data{found.get('divided', ', by class and by part')}", found["headings"], cells, notes
    )


def site_heading(metrics: Metrics) -> str:
    """Return the heading of the dataset's column whose groups were left out in turn."""
    return metrics["split_column"] or "site"


def site_groups(metrics: Metrics) -> list[dict[str, Any]]:
    """Return the named folds in the form of a subgroup's groups."""
    return [fold | {"name": fold_name(fold, metrics), "pooled": fold} for fold in metrics["folds"] if fold.get("name")]


def estimate_of(scored: dict[str, Any], key: str) -> Estimate:
    """Return a score with its interval, from an entry of metrics.json that has both."""
    return Estimate(scored.get("pooled", scored)[key], scored["ci95"][key])


def _flow(metrics: Metrics) -> Table:
    rows: list[list[Cell]] = []
    for stage in metrics["flow"]:
        rows.append([stage["stage"], stage["images"], stage["patients"] or ""])
        rows += [[Level(f"Not scored, as they {each['reason']}"), each["images"], ""] for each in stage["left_out"]]
    width = 2 + metrics["patient_ids"]
    return Table("The flow of images", ["Stage", "Images", "Patients"][:width], [row[:width] for row in rows])


def _scores(metrics: Metrics) -> Table:
    by_patient, has_folds = metrics["by_patient"], len(metrics["folds"]) > 1
    columns: dict[str, Any] = {"By image" if by_patient else "Estimate": lambda key: estimate_of(metrics, key)}
    notes = [averaging(metrics), *threshold_in_words(metrics)]
    if by_patient:
        columns["By patient"] = lambda key: estimate_of(by_patient, key)
        notes.append(
            f"By patient, each of the {by_patient['patients']} patients counts once, by {patient_rule(metrics)}."
        )
    if has_folds:
        columns |= {"Mean of folds": metrics["fold_mean"].get, "SD of folds": metrics["fold_sd"].get}
    guessed = metrics["baseline"], metrics.get("baseline_ci95")
    columns["Baseline"] = (lambda key: Estimate(guessed[0][key], guessed[1][key])) if guessed[1] else guessed[0].get
    if other := metrics["demographic_baseline"]:
        alone = Estimate(other[scored := other.get("metric", "auroc")], other["ci95"])
        columns[f"{capitalised(other['name'])} alone"] = lambda key: alone if key == scored else ""
    rows = [[name, *(cell(key) for cell in columns.values())] for key, name in shown_scores(metrics).items()]
    return Table("Scores, with 95% confidence intervals", ["Score", *columns], rows, notes)


def _sizes(metrics: Metrics, group: dict[str, Any]) -> dict[str, Cell]:
    sizes = {"Images": group["images"]} | ({"Patients": group["patients"]} if metrics["patient_ids"] else {})
    if len(classes := metrics["classes"]) == 2:
        sizes[f"Positive {unit_of(metrics)}s"] = group["support"].get(classes[1], 0)
    return sizes


def _folds(metrics: Metrics, keys: list[str]) -> Table:
    folds, title = metrics["folds"], site_heading(metrics) if site_groups(metrics) else "fold"
    rows = [
        [fold_name(fold, metrics), *_sizes(metrics, fold).values(), *(estimate_of(fold, key) for key in keys)]
        for fold in folds
    ]
    headings = [capitalised(title), *_sizes(metrics, folds[0]), *map(score_name, keys)]
    return Table(f"Scores of each {title}", headings, rows if len(folds) > 1 or site_groups(metrics) else [])


def _subgroups(metrics: Metrics, keys: list[str]) -> Table:
    rows: list[list[Cell]] = []
    sizes: dict[str, Cell] = {}
    for column, found in metrics["subgroups"].items():
        for group in found["groups"]:
            sizes = _sizes(metrics, group)
            rows.append([f"{column}: {group['name']}", *sizes.values(), *(estimate_of(group, key) for key in keys)])
    return Table("Scores of each subgroup", ["Subgroup", *sizes, *map(score_name, keys)], rows)


def all_gaps(metrics: Metrics) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each gap between sites or subgroups that was tested, with what it is between."""
    yield from ((site_heading(metrics), gap) for gap in metrics["site_gaps"])
    yield from ((column, gap) for column, found in metrics["subgroups"].items() for gap in found["gaps"])


def _gaps(metrics: Metrics) -> Table:
    rows: list[list[Cell]] = [
        [
            f"{column}: {score_name(gap['metric'])}",
            gap["lowest"],
            gap["highest"],
            Estimate(gap["difference"], gap["ci95"]),
            "n/a" if gap["p"] is None else "<0.001" if gap["p"] < 0.001 else gap["p"],
            "YES" if gap["beyond_chance"] else "no",
        ]
        for column, gap in all_gaps(metrics)
    ]
    headings = ["Gap", "Lower", "Higher", "Difference", "Corrected p", "Beyond chance"]
    notes = [
        "For each score, it is that of the pair of groups that are the most standard errors apart.",
        "The p-values are corrected for the number of comparisons, and the intervals are not.",
        "A gap that chance can explain may still be real: its interval shows how large it could be.",
    ]
    return Table("The clearest gap between two groups", headings, rows, notes)


def _calibration(metrics: Metrics) -> Table:
    rows: list[list[Cell]] = [
        [name, estimate_of(each, "slope"), estimate_of(each, "intercept")]
        for name, each in (metrics["calibration"] or {}).items()
    ]
    note = (
        "The ideal slope is 1; below it, probabilities are too extreme. "
        "The ideal intercept is 0; below it, they are too high."
    )
    return Table("Calibration", ["Label" if "labels" in metrics else "Class", "Slope", "Intercept"], rows, [note])


def _chosen(metrics: Metrics) -> Table:
    """Return what was chosen in each fold, such as its epoch, penalty and threshold."""
    point = metrics["operating_point"] or {"folds": []}
    cuts = {(each["repeat"], each["fold"]): {"threshold": each["threshold"]} for each in point["folds"]}
    details = [fold.get("details", {}) | cuts.get((fold["repeat"], fold["fold"]), {}) for fold in metrics["folds"]]
    # Lists, such as the thresholds of several labels, and a method's plan are shown elsewhere.
    shown = (key for each in details for key, value in each.items() if key != "plan" and not isinstance(value, list))
    keys = list(dict.fromkeys(shown))
    rows: list[list[Cell]] = [
        [fold_name(fold, metrics), *(_detail(each.get(key)) for key in keys)]
        for fold, each in zip(metrics["folds"], details, strict=True)
    ]
    headings = ["Fold", *(key.replace("_", " ").capitalize() for key in keys)]
    return Table("Chosen in each fold", headings, rows if keys else [])


def _detail(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "n/a" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def has_repeats(metrics: Metrics) -> bool:
    """Return whether the cross-validation was repeated."""
    return len({fold["repeat"] for fold in metrics["folds"]}) > 1


def fold_name(fold: dict[str, Any], metrics: Metrics) -> str:
    """Return a fold's site or number, with its repeat if there are several."""
    return f"{fold.get('name') or fold['fold']}" + f", repeat {fold['repeat']}" * has_repeats(metrics)
