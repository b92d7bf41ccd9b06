from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from retinalab.data.column_values import as_dates, as_groups, as_numbers, date_readings, natural_key
from retinalab.data.demographics import find_age, find_sex
from retinalab.errors import InputError

DAYS = [date(2019, 12, 25) + timedelta(37 * n) for n in range(30)]
FORMS = (
    "%Y-%m-%d|%Y-%m-%d 00:00:00|%Y-%m-%dT23:30:00+02:00|%Y/%m/%d|%Y%m%d|%Y%m%d.0|%d/%m/%Y|%m/%d/%Y 9:05 AM|%d.%m.%Y|"
)
FORMS += "%d-%b-%y|%d %B %Y|%B %d, %Y|%d%b%Y|%Y年%m月%d日|%m/%d/%y"


def column(*cells):
    return pd.Series(cells, [f"image {n}" for n in range(len(cells))], name="Visit")


@pytest.mark.parametrize("form", FORMS.split("|"))
def test_dates_are_read_in_the_forms_that_people_write(form):
    dates = as_dates(column(*(day.strftime(form) for day in DAYS), "N/A", ""))
    assert list(dates[:-2].dt.date) == DAYS and dates[-2:].isna().all()


def test_excels_serial_numbers_are_dates_also_among_others():
    assert set(as_dates(column("44562", "44562.75", 44562.0, "2022-01-01")).dt.date) == {date(2022, 1, 1)}


def test_a_month_or_a_year_is_a_period():
    ((first, last),) = date_readings(column("2021", "2020.0", "2020-02", "03/2021", "Sept 2021")).values()
    assert list(first.astype(str)) == ["2021-01-01", "2020-01-01", "2020-02-01", "2021-03-01", "2021-09-01"]
    assert list(last.astype(str)) == ["2021-12-31", "2020-12-31", "2020-02-29", "2021-03-31", "2021-09-30"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2021", "03/04/2022"], "day or the month first"),
        (["21/02/21", "13/04/22"], "day or the month first"),
        (["13/02/2021", "14/02/2021", "02/15/2021"], "'02/15/2021' for image 2"),
        *(
            (["2021-02-01", odd], f"'{odd}' for image 1")
            for odd in ("2021-02-30", "today", "1900-01-01", "202111", "7")
        ),
        ([*(f"2021-0{n}-0{n + 1} 00:00:00" for n in range(1, 7)), "25/03/2021"], "swapped day and month"),
    ],
)
def test_dates_are_never_guessed(cells, message):
    with pytest.raises(InputError, match=message):
        as_dates(column(*cells))


def test_groups_and_numbers():
    assert list(as_groups(column("St  Mary", "st mary ", "St Mary", "?", None, 2.0, "2"))) == (
        ["St Mary"] * 3 + ["", "", "2", "2"]
    )
    np.testing.assert_equal(list(as_numbers(column("0,5", "1.25", "n/a", 3))), [0.5, 1.25, np.nan, 3])
    assert as_numbers(column("1", "A")) is None and as_numbers(column("", "")) is None
    assert sorted(["site 10", "Site 2", "9", "10"], key=natural_key) == ["Site 2", "site 10", "9", "10"]


@pytest.mark.parametrize("heading", ["age", "Age (yrs)", "PatientAge", "age_at_exam", "Edad", "年龄"])
def test_age_is_found_as_people_head_and_write_it(heading):
    ages = ["67", "067Y", "54,5", "90+", "18 months", "41 years", "999", "", "-1"]
    given = pd.DataFrame({"image": "a", "stage": range(9), "Age at onset": range(9), heading: ages})
    assert find_age(given).name == heading
    np.testing.assert_equal(list(find_age(given)), [67, 67, 54.5, 90, 1.5, 41, np.nan, np.nan, np.nan])
    assert find_age(given.drop(columns=heading).assign(**{"Age-related": range(9), "age band": "40-49"})) is None


@pytest.mark.parametrize(
    ("heading", "cells", "sexes"),
    [
        ("Sex", ["F", "m", "Male", "U", "?"], ["female", "male", "male", "", ""]),
        ("Sexo", ["M", "H"], ["female", "male"]),
        ("Geschlecht", ["w", "m"], ["female", "male"]),
        ("Gender (1=M, 2=F)", [2.0, 1.0, None], ["2", "1", ""]),
        ("M/F", ["Female", "male", "other"], ["female", "male", "other"]),
    ],
)
def test_sex_is_found_as_people_head_and_code_it(heading, cells, sexes):
    given = pd.DataFrame({"Essex": "F", heading: cells})
    assert list(find_sex(given)) == sexes and find_sex(given).name == heading
    assert find_sex(given[["Essex"]]) is None
