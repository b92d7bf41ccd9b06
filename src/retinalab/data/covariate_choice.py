"""`data.covariates`: telling numbers from categories, and refusing the columns that no model may see."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from retinalab.data.cells import CellReader
from retinalab.data.column_values import as_groups, as_text, heading_words, natural_key
from retinalab.data.columns import holds_eyes
from retinalab.data.covariates import Covariate, Covariates, in_standard_words
from retinalab.data.label_parsing import DATE
from retinalab.data.measurements import implausible_codes, plausible_range, read_measurements
from retinalab.data.sample_table import SampleTable
from retinalab.data.tables import find_column
from retinalab.errors import InputError, did_you_mean, listing

log = logging.getLogger(__name__)
_MOST_CATEGORIES = 30
_LEAST_SHARING = 5  # patients for each value, on average, for a column's match with the label to be no chance
_ID_WORDS = {"id", "ids", "mrn", "nr", "no", "code", "index", "accession", "pid", "uid", "serial", "row", "unnamed"}
# Under these headings, numbers are codes for categories.
_CODED = (
    "site centre center clinic hospital camera device scanner sex gender ethnicity race country region operator "
    "photographer grader"
)
_MEASURED = {"age", "count", "number", "years", "size", "thickness", "distance"}


def choose_covariates(samples: SampleTable, headings: Sequence[str], cells: CellReader) -> Covariates:
    """Describe how to encode these of a dataset's own columns. Doubtful cells become questions of `cells`."""
    chosen = [_covariate(_column(samples, heading), samples, cells) for heading in headings]
    if len({covariate.name for covariate in chosen}) < len(chosen):
        raise InputError(f"data.covariates names one column twice: {listing(headings, 20)}. Name each once.")
    kinds = (f"{each.name} ({listing(each.categories or ['a number'], 6)})" for each in chosen)
    if chosen:
        log.info("Covariates: %s.", listing(kinds, 30, "; "))
    return Covariates(tuple(chosen))


def checked_covariates(samples: SampleTable, covariates: Covariates, cells: CellReader) -> Covariates:
    """Return a trained model's covariates for other data, whose doubtful cells become questions of `cells`."""
    columns = []
    for covariate in covariates.columns:
        column = find_column(samples.given.reindex(samples.table.id), [covariate.name], samples.root)
        if column is not None and covariate.categories is None:
            cells.numbers(covariate.known(column))
        columns.append(replace(covariate, decimal=cells.decimal or covariate.decimal, codes=()))
    return Covariates(tuple(columns))


def covariate_notes(samples: SampleTable) -> list[str]:
    """Return what a reader must know of the encoded covariates: how many are unknown, or are a patient's mean."""
    first, notes, start = samples.first_rows(np.arange(len(samples))), [], 0
    for covariate in samples.info.covariates.columns:
        ours = samples.covariates[:, start]
        start += len(covariate.names)
        if unknown := np.isnan(ours[first]).sum():
            notes.append(
                f"The covariate {covariate.name} is unknown for {unknown} of {len(first)} {samples.info.unit}s."
            )
        if len(first) < len(samples):
            own = pd.Series(Covariates((covariate,)).encode(samples.given_columns())[:, 0])
            if differing := (own.groupby(samples.units).nunique() > 1).sum():
                notes.append(f"Patients whose rows differ in {covariate.name} were given the mean: {differing}.")
    return notes


def _column(samples: SampleTable, heading: str) -> pd.Series:
    given = samples.given.reindex(samples.table.id)
    if (column := find_column(given, [heading], samples.root)) is None:
        others = list(samples.other_columns())
        known = f"Its own columns are: {listing(others, 30)}." if others else "It has no columns of its own."
        raise InputError(
            f"data.covariates names '{heading}', which {samples.info.title} does not offer."
            f"{did_you_mean(heading, others)} {known}"
        )
    return as_text(column)


def _covariate(column: pd.Series, samples: SampleTable, cells: CellReader) -> Covariate:
    name, filled = str(column.name), column[column != ""]
    patients = samples.table.patient.where(samples.table.patient != "", samples.table.id).set_axis(column.index)
    if name in samples.info.standard_columns and not holds_eyes(column):
        raise _refusal(name, "gives the label, or names the images, the patients or the split")
    if filled.str.fullmatch(DATE).mean() > 0.5:
        raise _refusal(name, "holds dates. Use a number in its place, such as the age")
    covariate = Covariate(name, unknown=cells.unknown_in(name), decimal=cells.decimal)
    if _holds_numbers(filled):
        values, _, unit = cells.numbers(column)
        _refuse_numbered(values, patients)
        covariate = replace(
            covariate, unit=unit, codes=implausible_codes(values.dropna()), limits=plausible_range(values)
        )
    else:
        values = as_groups(in_standard_words(column)).replace("", None)
        if values.nunique() > min(_MOST_CATEGORIES, max(patients[filled.index].nunique() / 2, 2)):
            problem = f"has {values.nunique()} different values, such as {listing(filled.unique(), 3)}"
            raise _refusal(name, f"{problem}, as ids and free text do. Group them into a few categories")
        covariate = replace(covariate, categories=tuple(sorted(values.dropna().unique(), key=natural_key)))
    if values.nunique() < 2:
        raise _refusal(name, "has fewer than two different values. If an empty cell means no, write no in it")
    _refuse_copy_of_label(values, samples, patients)
    return covariate


def _holds_numbers(filled: pd.Series) -> bool:
    words = set(heading_words(filled.name))
    if words & set(_CODED.split()) and not words & _MEASURED and filled.nunique() <= _MOST_CATEGORIES:
        return False
    if filled.nunique() <= 10:  # such as 1a, 1b and 2a
        with suppress(InputError):
            return read_measurements(filled, "point").values.count() > 0.9 * len(filled)
        return False
    return bool(filled.str.match(r"'?[+\u2212-]? ?[.,]?\d[\d.,]*(?![\d.,]*\s*[/\u2013-]\s*\d)").mean() > 0.5)


def _refuse_numbered(values: pd.Series, patients: pd.Series) -> None:
    """Refuse whole numbers that no two patients share, if they count up or are headed as ids."""
    pairs = pd.DataFrame({"value": values, "patient": patients}).dropna().drop_duplicates()
    if len(pairs) >= 10 and (pairs.value % 1 == 0).all() and pairs.value.nunique() > 0.95 * len(pairs):
        counts_up = np.ptp(pairs.value) < 1.2 * len(pairs) or pairs.value.min() >= 10**5
        if counts_up or _ID_WORDS & set(heading_words(values.name)) or heading_words(values.name)[-1:] == ["number"]:
            raise _refusal(values.name, "numbers the patients or images, as an id does")


def _refuse_copy_of_label(values: pd.Series, samples: SampleTable, patients: pd.Series) -> None:
    """Refuse a column from which a label can be read off, such as the grade behind `referable`."""
    for label in samples.labels.reshape(len(samples), -1).T.astype(float):
        known = values.notna().to_numpy() & ~np.isnan(label)
        ours, theirs, count = values[known], label[known], patients[known].nunique()
        if count < 4 * _LEAST_SHARING or ours.nunique() < 2 or len(set(theirs)) < 2:
            continue
        # The patients outside the commonest label are those whose match could be chance.
        others = patients[known][theirs != pd.Series(theirs).mode()[0]].nunique()
        read_off = others >= _LEAST_SHARING and count >= _LEAST_SHARING * ours.nunique()
        read_off = read_off and (pd.Series(theirs).groupby(ours.to_numpy()).nunique() == 1).all()
        if read_off or (ours.dtype.kind == "f" and abs(np.corrcoef(ours, theirs)[0, 1]) > 0.999):
            raise _refusal(values.name, "gives the label away in every row, so the scores would say nothing")


def _refusal(heading: object, reason: str) -> InputError:
    return InputError(f"data.covariates cannot have '{heading}': it {reason}.")
