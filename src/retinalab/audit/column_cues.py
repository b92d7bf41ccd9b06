"""The dataset's own columns, and the order of its ids, as cues to the label."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from retinalab.audit.column_kinds import is_time, kind_of
from retinalab.audit.cue_models import nearest_ranks, same_group
from retinalab.audit.finding import Finding, Severity
from retinalab.audit.shortcuts import ADVICE, Cue, CueKind, Strength, shortcuts
from retinalab.data.column_values import as_groups, as_numbers, as_text, date_readings, natural_key
from retinalab.data.demographics import find_age, find_sex
from retinalab.data.label_parsing import DATE, whole_numbers
from retinalab.data.sample_table import SampleTable
from retinalab.data.standard_columns import first_file
from retinalab.errors import InputError, listing
from retinalab.shell import command_line

_MOST_CODES = 12  # a column of numbers with more values than this is a measurement or a counter
_GIVES_AWAY = 0.95  # the AUROC of a covariate; few clinical predictors reach it without defining the label
_YES_NO = {"", "0", "1", "yes", "no", "y", "n", "true", "false", "x"}
_SPLIT_BY_IT = "This run is split by it, so the model was tested on values of it that it had not learned from."
_BY_ORDER = (
    "Unless they were numbered by class afterwards, the classes come from different times or places, and a model may "
    "learn that instead of the disease. Test it on another clinic's images."
)


def column_shortcuts(samples: SampleTable, split_column: str = "") -> Iterator[tuple[Strength | None, Finding | None]]:
    """Yield each column's strength and any finding, then one finding for the predictive columns of unknown meaning.

    `split_column` is the heading of the column that a run's split follows, if any.
    """
    given, cues, vague = samples.other_columns(), [*_order_of_ids(samples), *_eye(samples), *_count(samples)], set()
    known = {column.name: column for column in (find_age(given), find_sex(given)) if column is not None}
    covariates = {}
    for heading, column in given.items():
        text, kind = as_text(known.get(heading, column)), "clinical" if heading in known else kind_of(str(heading))
        if cue := _of_column(text, kind, samples.patients.max() + 1):
            cues.append(replace(cue, advice=_SPLIT_BY_IT) if heading == split_column else cue)
            if heading in samples.info.covariates.headings:
                covariates[cue.name] = str(heading)
                cues += _gaps(text)
            elif kind == "column" and _may_be_a_source(text, samples.scheme.classes):
                vague.add(cue.name)
    unclear = []
    for strength, finding in shortcuts(samples, cues):
        if strength.cue in covariates and (finding or (strength.predicts and strength.auroc >= _GIVES_AWAY)):
            strength, finding = replace(strength, shortcut=True), _leak(covariates[strength.cue], strength)
        yield strength, finding
        if strength.predicts and strength.cue in vague:
            unclear.append(f"{strength.cue} (AUROC {strength.auroc:.2f})")
    if unclear:
        text = f"The label can be told from {listing(unclear)}. That is expected of a clinical finding."
        advice = "If the column says where, when or how the images were taken, it is a shortcut: test with split=group."
        yield None, Finding("Columns that predict the label", text, advice, Severity.MISLEADS)


def _leak(heading: str, strength: Strength) -> Finding:
    text = (
        f"The covariate '{heading}' alone tells {strength.label} from the rest with AUROC {strength.auroc:.2f}, so a "
        "score says little about the images."
    )
    advice = (
        "Take it out of data.covariates if it follows from the diagnosis, or from where the patient was seen. "
        "Otherwise compare with model=covariates."
    )
    return Finding(f"A covariate gives the label away: {heading}", text, advice, Severity.MISLEADS)


def _gaps(text: pd.Series) -> Iterator[Cue]:
    """Yield whether a covariate was recorded. A measurement that is made only on suspicion gives the label away."""
    if (blank := (text == "").to_numpy()).any():
        advice = "A model may learn who was measured instead of the disease; take the column out of data.covariates."
        name = f"whether '{text.name}' was recorded"
        yield Cue(name, blank[:, None].astype(int), lambda row: text[row] or "empty", "acquisition", same_group, advice)


def _count(samples: SampleTable) -> Iterator[Cue]:
    """Yield the number of images in a sample, where that varies."""
    if np.ptp(counts := np.bincount(samples.units)[samples.units]):
        advice = "A model may learn that instead of the disease; check its scores for the patients with each number."
        name = "the number of a patient's images"
        yield Cue(name, counts[:, None], lambda row: f"images: {counts[row]}", "acquisition", same_group, advice)


def _of_column(text: pd.Series, kind: CueKind, patients: int) -> Cue | None:
    """Return a column's cue, or None if it has only one value or is free text."""
    heading, count = str(text.name), text.nunique()
    if count < 2:
        return None
    cue = partial(Cue, f"the column '{heading}'", describe=lambda row: text[row] or "empty", kind=kind)
    if (days := _days(text)) is not None:
        return cue(days, model=nearest_ranks, advice=_advice("temporal", heading))
    if kind == "acquisition" and (is_time(heading) or count > patients / 2):
        return cue(_in_order(text), model=nearest_ranks, advice=ADVICE if is_time(heading) else _BY_ORDER)
    if kind != "acquisition" and (numbers := _measurements(text)) is not None:
        return cue(numbers.to_numpy()[:, None], model=nearest_ranks)
    if count > len(text) / 2:
        return None
    codes = pd.factorize(as_groups(text))[0][:, None]
    return cue(codes, model=same_group, advice=_advice("group", heading))


def _order_of_ids(samples: SampleTable) -> Iterator[Cue]:
    """Yield the order of the patients' ids or, without those, of the files' names. It often follows time or place."""
    names, whose = samples.table.given_patient, "patient"
    if (names == "").all():
        names, whose = first_file(samples.table).str.replace(r".*/|\.\w+$", "", regex=True), "file"
    keys, labels = names, pd.Series(samples.strata)
    if (labels.groupby(names.str.replace(r"\d+", "", regex=True)).nunique() == 1).all():
        keys = names.str.replace(r"\D+", " ", regex=True).str.strip()  # the letters spell the class, as in `glaucoma_7`
    # Where each class is numbered from 1, a high number only shows which class is the larger.
    reused = pd.Series(samples.patients).groupby(keys).transform("nunique").gt(1) & (keys != "")
    reused &= labels.groupby(keys).transform("nunique") > 1
    if keys.nunique() > 1 and reused.groupby(labels).mean().max() < 0.5:
        name = f"the {whose} number" if names.str.contains(r"\d").mean() > 0.5 else f"the order of the {whose} names"
        yield Cue(name, _in_order(keys), lambda row: names[row], "acquisition", nearest_ranks, _BY_ORDER)


def _eye(samples: SampleTable) -> Iterator[Cue]:
    eyes = samples.table.eye
    if eyes.nunique() > 1:
        codes = pd.factorize(eyes)[0][:, None]
        yield Cue("left or right eye", codes, lambda row: eyes[row] or "unknown", "acquisition", same_group)


def _days(text: pd.Series) -> np.ndarray | None:
    """Return (samples, 1) numbers in the order of a column's dates, or None if it holds none. Remarks become NaN."""
    dates = text.where(text.str.fullmatch(DATE), "")
    if (dates != "").sum() > (text != "").sum() / 2 or is_time(str(text.name)):
        for cells in (text, dates):
            with suppress(InputError):
                # Where the day and the month may be either way round, the year still gives most of the order.
                if (days := next(iter(date_readings(cells).values())).first).nunique() > 1:
                    return days.rank().to_numpy()[:, None]
    return None


def _in_order(text: pd.Series) -> np.ndarray:
    """Return (samples, 1): each cell's place in natural order, or NaN if it is empty."""
    places = {cell: place for place, cell in enumerate(sorted(set(text) - {""}, key=natural_key))}
    return text.map(places).to_numpy(float)[:, None]


def _measurements(text: pd.Series) -> pd.Series | None:
    """Return a column as floats, unless it holds words or a few whole numbers, which may be codes."""
    numbers = as_numbers(text)
    return numbers if numbers is not None and (numbers.nunique() > _MOST_CODES or (numbers % 1 > 0).any()) else None


def _may_be_a_source(text: pd.Series, classes: list[str]) -> bool:
    """Return whether a column holds dates or names groups, and is no measurement, tick box or copy of the labels."""
    cells = whole_numbers(text.drop_duplicates()).str.casefold()
    return not set(cells) <= _YES_NO | {name.casefold() for name in classes} and _measurements(cells) is None


def _advice(split: str, heading: str) -> str:
    settings = command_line([f"split={split}", f"split.column={heading}"])
    return f"A model may learn that instead of the disease, which flatters it unless it is tested with {settings}."
