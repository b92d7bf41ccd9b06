"""The kinds of target, and the columns that their predictions tables have."""

import re

import pandas as pd

from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import MEDIAN, Continuous
from retinalab.targets.cup_ratio import CupRatio
from retinalab.targets.masks import COUNT_COLUMN, MASK_TEXT_COLUMN, SCORE_COLUMN, Masks
from retinalab.targets.multilabel import MultiLabel

IMAGE_COUNT = "image_count"  # only a table whose samples are patients has this column
TARGETS: dict[str, type[Target]] = {
    target.kind: target for target in (Masks, Classes, MultiLabel, Continuous, CupRatio)
}
TEXT_COLUMNS = ("id", "image", "patient", "fold_name", "label", "prediction")
NUMBER_COLUMN = re.compile(
    rf"repeat|fold|{IMAGE_COUNT}|{COUNT_COLUMN}|{SCORE_COLUMN}|{MEDIAN}|(p|label|prediction)_.*", re.DOTALL
)


def target_of(table: pd.DataFrame, ordered: bool = True) -> Target:
    """Return the target of a predictions table. `ordered` says whether its classes are grades."""
    return next(target for target in TARGETS.values() if target.describes(table)).of_table(table, ordered)


def is_reserved(heading: str) -> bool:
    """Return whether a predictions table of any kind uses this heading for a column of its own."""
    return heading in TEXT_COLUMNS or bool(NUMBER_COLUMN.fullmatch(heading) or MASK_TEXT_COLUMN.fullmatch(heading))
