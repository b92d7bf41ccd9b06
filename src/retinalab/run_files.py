"""Reading the files of a run folder, which may have been cut off, deleted, or saved again by another program."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from safetensors import SafetensorError

from retinalab import format_1
from retinalab.data.tables import unguard
from retinalab.errors import InputError, listing
from retinalab.files import read_json
from retinalab.targets.classes import Classes, classes_of
from retinalab.targets.continuous import Continuous
from retinalab.targets.kinds import IMAGE_COUNT, NUMBER_COLUMN, TEXT_COLUMNS, is_reserved
from retinalab.targets.masks import HISTOGRAM_COLUMN, SCORE_COLUMN
from retinalab.targets.multilabel import MultiLabel
from retinalab.targets.pixel_metrics import BINS

FOLD_FOLDER = re.compile(r"fold_(0|[1-9][0-9]*)")
_NAMED = "(?:p|label|prediction)_"
_SAMPLE_COLUMNS = ("id", "patient", "repeat", "fold")
_REQUIRED_COLUMNS = {
    "splits.csv": (*_SAMPLE_COLUMNS, "role"),
    "predictions.csv": _SAMPLE_COLUMNS,
    "val_predictions.csv": _SAMPLE_COLUMNS,
}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read or parse a run's file within the block into one message.

    Raises:
        InputError: It names the file and says how to get it back.
    """
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. {_remedy(path)}") from error
    except (ValueError, yaml.YAMLError, SafetensorError) as error:
        reason = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(f"{path} is cut off or was changed ({reason}). {_remedy(path)}") from error


def read_record(path: Path, *keys: str) -> dict[str, Any]:
    """Read one of a run's JSON or YAML files.

    Args:
        path: The file.
        keys: The top-level keys that it must have.
    """
    with reading(path):
        record = yaml.safe_load(path.read_text("utf-8")) if path.suffix == ".yaml" else read_json(path)
        if not isinstance(record, dict):
            raise ValueError("it holds no keys")
        if missing := [key for key in keys if key not in record]:
            raise ValueError(f"it lacks {listing(missing)}")
    return record


def read_metrics(run: Path) -> dict[str, Any]:
    """Read a finished run's metrics.json, of any format."""
    metrics = read_record(run / "metrics.json", "model", "data", "generated", "pooled")
    return metrics if "target" in metrics else format_1.metrics(metrics)


def read_config(run: Path) -> dict[str, Any]:
    """Read the settings that a run was started with."""
    # YAML that is cut off usually still parses, so ask for the section that is written last.
    return read_record(run / "config.yaml", "report")


def read_histories(run: Path) -> list[pd.DataFrame]:
    """Read the history of each fold that has one, in the folds' order."""
    paths = [path for path in run.glob("fold_*/history.csv") if FOLD_FOLDER.fullmatch(path.parent.name)]
    histories = []
    for path in sorted(paths, key=lambda path: int(path.parent.name.removeprefix("fold_"))):
        with reading(path):
            histories.append(pd.read_csv(path).apply(pd.to_numeric))
    return histories


def read_predictions_of(run: Path, metrics: dict[str, Any], given: bool = False) -> pd.DataFrame:
    """Read a finished run's predictions.csv, and check it against the content of its metrics.json.

    Args:
        run: The run folder.
        metrics: The content of its metrics.json.
        given: Whether to read the dataset's own columns too, and those that a user has added since.
    """
    path, labels = run / "predictions.csv", metrics.get("labels", [])
    ours = [f"p_{name}" for name in metrics.get("classes") or labels]
    table = read_run_table(
        path, given, ours + [f"{part}_{name}" for part in ("label", "prediction") for name in labels]
    )
    with reading(path):
        if len(table) != (scored := sum(fold.get("samples", fold["images"]) for fold in metrics["folds"])):
            raise ValueError(f"it has {len(table)} rows, and the run scored {scored}")
    return table


def read_run_table(path: Path, given: bool = False, named: Collection[str] | None = None) -> pd.DataFrame:
    """Read a predictions table or splits.csv, with ids and labels as text.

    A table in another dialect is refused, because the spreadsheet that saved it may also have rounded its numbers
    and rewritten its ids.

    Args:
        path: The file.
        given: Whether to read the dataset's own columns too.
        named: The columns of its classes or labels, if they are known. Others that begin alike, such as `p_value`,
            are then the user's, and get the prefix `data_`.
    """
    with reading(path):
        headings = pd.read_csv(path, nrows=0).columns
        if named is not None:
            if missing := [name for name in named if name not in headings]:
                raise ValueError(f"read with commas as separators, it has no column {missing[0]}")
            headings = headings.where(headings.isin(named) | ~headings.str.match(_NAMED), "data_" + headings)
        ours = [name for name in headings if is_reserved(name) or (name == "role" and path.name == "splits.csv")]
        text = [name for name in headings if not NUMBER_COLUMN.fullmatch(name)]
        table = pd.read_csv(path, header=0, names=list(headings), dtype=dict.fromkeys(text, str), keep_default_na=False)
        if missing := [name for name in _REQUIRED_COLUMNS.get(path.name, ()) if name not in table]:
            raise ValueError(f"read with commas as separators, it has no column {missing[0]}")
        others = table.drop(columns=ours)
        table = table[ours].assign(**{name: unguard(table[name]) for name in TEXT_COLUMNS if name in table})
        if path.name in _REQUIRED_COLUMNS:
            table = _with_numbers(table)
        if path.name in ("predictions.csv", "val_predictions.csv"):
            _check_predictions(table)
        if path.name == "val_predictions.csv" and (splits := path.with_name("splits.csv")).exists():
            _check_complete(table, read_run_table(splits))
    return table.join(others.apply(_numbers_or_text).set_axis(unguard(others.columns), axis=1)) if given else table


def _numbers_or_text(column: pd.Series) -> pd.Series:
    """Convert a column to numbers, unless that would lose a leading zero or a digit of a long id."""
    is_number = column.str.fullmatch(r"(-?(0|[1-9]\d{0,14})(\.\d+)?)?")
    return pd.to_numeric(column.mask(column == "")) if is_number.all() else unguard(column)


def _with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns that must be numbers. Only an unknown label or an undefined score may be empty."""
    names = [*filter(NUMBER_COLUMN.fullmatch, table), *(["label", "prediction"] * Continuous.describes(table))]
    numbers = {}
    for name in filter(table.__contains__, names):
        numbers[name] = pd.to_numeric(table[name], errors="coerce")
        is_wrong = numbers[name].isna() & ((table[name] != "") | (not re.fullmatch(SCORE_COLUMN, name)))
        if name.startswith(("label_", "prediction_")):
            is_wrong = ~numbers[name].isin([0, 1]) & ((table[name] != "") | name.startswith("prediction_"))
            numbers[name] = numbers[name].mask(is_wrong).astype("Int8")
        if is_wrong.any():
            raise ValueError(f"its column {name} has '{table[name][is_wrong].iloc[0]}' for a number")
    return table.assign(**numbers)


def _check_predictions(table: pd.DataFrame) -> None:
    if "label" not in table and not MultiLabel.describes(table):
        raise ValueError("it has no column label")
    classes = classes_of(table)
    if Classes.describes(table) and len(unknown := table.label[~table.label.isin(classes)]):
        raise ValueError(f"its label '{unknown.iloc[0]}' is none of the classes")
    if any((table[name].str.count(" ") != BINS - 1).any() for name in table if re.fullmatch(HISTOGRAM_COLUMN, name)):
        raise ValueError("a row is incomplete")


def _check_complete(validation: pd.DataFrame, splits: pd.DataFrame) -> None:
    unit, key = ("patient", "patient") if IMAGE_COUNT in validation else ("image", "id")
    wanted, present = (
        table.set_index([key, "repeat", "fold"]).index for table in (splits[splits.role == "val"], validation)
    )
    if lacking := len(wanted.difference(present)):
        raise ValueError(f"it lacks {lacking} of the run's validation {unit}s")


def _remedy(path: Path) -> str:
    if path.name in ("run.json", "config.yaml", "features.safetensors"):
        return "Restore it from a copy, or start a new run."
    in_fold = FOLD_FOLDER.fullmatch(path.parent.name)
    run = path.parents[1] if in_fold else path.parent
    if not in_fold and not any(run.glob("fold_*")):  # an evaluation, which cannot be resumed
        return "Restore it from a copy, or repeat the command that wrote it."
    marker = path.parent if in_fold else run / "metrics.json"
    return f"Restore it from a copy, or delete {marker} and run `retinalab resume {run}` to make it again."
