"""`split=temporal`: training on the images from before a date, and testing on the later ones."""

from typing import Annotated, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from retinalab.data.column_splits import ByColumn, also_in, can_validate, leaves_enough
from retinalab.data.column_values import DateOrder, Periods, as_dates, date_readings
from retinalab.data.plan import Record
from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import kept_together
from retinalab.errors import InputError
from retinalab.questions import Answer, Question, Unclear
from retinalab.settings import settings
from retinalab.stratify import memberships, random_ranks

_SUGGESTED_TEST_SHARE = 0.25
# By the side on which a patient of both periods is kept: the other side, and the reason for leaving its images out.
_LEFT_OUT = {
    "test": ("train", "are from before the cutoff, of patients who were seen again after it"),
    "train": ("test", "are from after the cutoff, of patients who were already seen before it"),
}


def _first_day(text: str) -> str:
    try:
        return f"{as_dates(pd.Series([text])).iloc[0]:%Y-%m-%d}"
    except InputError, ValueError:
        raise ValueError("write it as 2022-01-31, 2022-01 or 2022") from None


@settings
class Temporal(ByColumn):
    """Training on the images from before a date, and testing on those from that date on.

    Attributes:
        cutoff: The first day of the test period.
        date_order: The order of day, month and year, where the column does not show it.
        both_sides: Which images of a patient with some on both sides are kept.
    """

    if_leaking: ClassVar[str] = "A run keeps only their images on one side, by default the later ones."

    column: str = "date"
    cutoff: Annotated[str, AfterValidator(_first_day)] | None = None
    date_order: DateOrder | None = None
    both_sides: Literal["test", "train"] = "test"

    def roles(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        roles, (lost, reason) = self._sides(samples, repeat, record)[0], _LEFT_OUT[self.both_sides]
        leaking = also_in(samples, roles, lost, self.both_sides)
        record.leave_out(samples.table.id[leaking], reason)
        if leaking.any():
            kept = "later" if self.both_sides == "test" else "earlier"
            record.testing.append(f"Of patients seen in both periods, only the {kept} images were kept.")
        roles[leaking] = ""
        if lost not in roles:
            raise InputError(
                f"Every patient of the {lost} period was also seen in the other, so none is left for it. Move "
                f"split.cutoff, or use split=cv5."
            )
        return {0: roles}

    def describe(self) -> str:
        return f"tested from {self.cutoff} on"

    def _sides(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        first, last = self._dates(samples, record)
        cutoff, span = pd.Timestamp(self.cutoff), _span(first, last)
        if (unclear := (first < cutoff) & (last >= cutoff)).any():
            raise InputError(
                f"{self.column} gives only the month or the year for {unclear.idxmax()}, which may lie on either side "
                f"of split.cutoff={self.cutoff} (such images: {unclear.sum()}). Give the day, or move the cutoff to "
                f"{first[unclear].min():%Y-%m-%d}."
            )
        before, after = last < cutoff, first >= cutoff
        if not (before.any() and after.any()):
            raise InputError(
                f"split.cutoff={self.cutoff} leaves no image for {'testing' if before.any() else 'training'}: "
                f"{self.column} runs from {span}. Choose a day between those."
            )
        record.testing.append(
            f"The images were split by {self.column}: those from before {self.cutoff} were used for development, and "
            f"those from that day on for testing. All were taken from {span}. {kept_together(samples)}"
        )
        return {0: np.select([before, after], ["train", "test"], "")}

    def _validation(self, samples: SampleTable, rows: np.ndarray, record: Record, *salt: object) -> np.ndarray:
        labels, patients = samples.labels[rows], samples.patients[rows]
        latest = self._dates(samples, record).last.iloc[rows].groupby(patients).transform("max").to_numpy()
        order = np.lexsort((random_ranks(samples.table.patient.iloc[rows], self.seed, *salt), latest))[::-1]

        def newest(among: np.ndarray) -> np.ndarray:
            return np.isin(patients, patients[among[: round(self.val_share * len(among))]])

        held_out = newest(order)
        if leaves_enough(labels, held_out) and can_validate(labels, held_out, self.val_share):
            record.validation.append("The patients who were seen last before the cutoff were used for validation.")
            return held_out
        record.validation.append(
            "The last patients before the cutoff had too few or too many of a class, so the last of each class were "
            "used for validation."
        )
        held_out = np.any([newest(order[members[order]]) for members in memberships(labels).T], axis=0)
        return held_out if held_out.any() else patients == patients[order[0]]

    def _dates(self, samples: SampleTable, record: Record) -> Periods:
        """Return each sample's date, indexed by id, or ask all that the settings leave open."""
        cells = self._filled(self._find(samples), samples, record)
        readings, questions = date_readings(cells, self.date_order), self._on_empty_cells(cells, samples)
        dates, *others = readings.values()
        if others:
            name = ((dates.first != others[0].first) & (cells != "")).idxmax()
            answers = [
                Answer(f"split.date_order={order}", f"if it is {each.first[name]:%d %B %Y}")
                for order, each in readings.items()
            ]
            questions.append(Question(f"{cells.name} is '{cells[name]}' for {name}. Which day is that?", answers))
        elif not self.cutoff:
            questions.append(_cutoff_question(dates, str(cells.name)))
        if questions:
            raise Unclear(questions)
        return dates


def _cutoff_question(dates: Periods, heading: str) -> Question:
    known = dates.first.dropna()
    if known.nunique() == 1:
        raise InputError(f"{heading} is the same for all images. Name another split.column, or use split=cv5.")
    later = known[known > known.min()]
    day = max(known.quantile(1 - _SUGGESTED_TEST_SHARE, interpolation="lower"), later.min())
    case = f"to test on the latest {(known >= day).mean():.0%} of the images, or any other day"
    text = f"{heading} runs from {_span(*dates)}. On which day does the test period begin?"
    return Question(text, [Answer(f"split.cutoff={day:%Y-%m-%d}", case)])


def _span(first: pd.Series, last: pd.Series) -> str:
    return f"{first.min():%Y-%m-%d} to {last.max():%Y-%m-%d}"
