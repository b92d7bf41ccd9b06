import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from cohorts import clinic, samples_of
from retinalab.data.cells import CellReader
from retinalab.data.covariate_choice import choose_covariates
from retinalab.data.covariates import Covariates
from retinalab.data.measurements import UnclearMark, read_measurements, suspect_values
from retinalab.data.selection import rows_where
from retinalab.errors import InputError

NAN = float("nan")


def cells(text, name="value"):
    return pd.Series(text.split("|"), name=name, dtype=object)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (cells("1,5|-2,25|3||N/A"), [1.5, -2.25, 3, NAN, NAN]),
        (cells("23,456|23,5"), [23.456, 23.5]),
        (cells("23.456|24.001"), [23.456, 24.001]),
        (cells("0,125|1,250"), [0.125, 1.25]),
        (cells("1,234.5|2,000|7"), [1234.5, 2000, 7]),
        (cells("1.234,5|2.000|1 500"), [1234.5, 2000, 1500]),
        (cells("1,5|2.5"), [1.5, 2.5]),
        (cells("+1.25 D|\u22120.50D|'-3|.5 dpt"), [1.25, -0.5, -3, 0.5]),
        (cells("067Y|58|61", "PatientAge"), [67, 58, 61]),
        (cells("\uff12\uff11 mmHg|18 mm Hg|1e1"), [21, 18, 10]),
        (cells("<5|90+|20/40|10-12|2024-05-01|1e999|inf|7"), [NAN] * 7 + [7]),
    ],
)
def test_numbers_are_read_as_clinics_write_them(column, expected):
    read = read_measurements(column)
    np.testing.assert_array_equal(read.values, expected)
    assert set(read.unread) == set(column[read.values.isna()]) - {"", "N/A"}


@pytest.mark.parametrize("text", ["1,234|2,500", "1,5|1.234", "1.5|2,5|1,250", "850|1.234"])
def test_a_mark_that_may_separate_thousands_needs_the_users_word(text):
    with pytest.raises(UnclearMark, match="decimals or thousands"):
        read_measurements(cells(text))
    assert read_measurements(cells("1,234|2.500"), "comma").values.tolist() == [1.234, 2500]


@pytest.mark.parametrize("text", ["67 years|8 months", "67|54|8 months", "45%|50%|0.5"])
def test_units_are_never_mixed(text):
    with pytest.raises(InputError, match=r"in row \d.*one unit"):
        read_measurements(cells(text, "age"))


@pytest.mark.parametrize(
    ("usual", "extra", "suspect"),
    [
        (range(30, 91), [99, 999, -1, 9], [-1, 999]),
        (range(10, 31), [99], [99]),
        (range(480, 620, 5), [0], [0]),
        (range(30, 91), [670], [670]),
        (range(-8, 5), [], []),
        (range(5), [], []),
        ([0, 1], [9, -1], [-1, 9]),
    ],
)
def test_codes_for_unknown_are_told_from_real_values(usual, extra, suspect):
    assert suspect_values(pd.Series([*usual, *extra], dtype=float)) == suspect


def test_all_doubtful_cells_share_one_question_whose_answers_settle_it():
    def read(*unknown):
        reader = CellReader(unknown)
        values = [reader.numbers(column).values for column in (cells("12|15|21|99|<5", "IOP"), cells("40|70|99|55"))]
        return values, reader.questions()

    (question,) = read()[1]
    assert [answer.setting for answer in question.answers] == [
        "data.unknown_values=[IOP=<5,IOP=99,value=99]",
        "data.unknown_values=[IOP=<5,IOP!=99,value!=99]",
    ]
    (pressure, age), questions = read("<5", "iop=99.0", "value!=99")
    assert not questions and pressure.count() == 3 and age.max() == 99


def test_a_condition_reads_units_too():
    assert rows_where(cells("39 y|41,5 y|", "age").to_frame(), "age > 40").tolist() == [False, True, False]


@pytest.fixture(scope="module")
def samples():
    rows = clinic(patients=40, classes=3)
    number = rows.patient.str[1:].astype(int)
    return samples_of(
        rows.assign(
            smoker=np.resize(["Y", "yes", "no", "No", "", "N"], len(rows)),
            camera=number % 3 + 1,
            chart=number + 5000,
            remark="seen by Dr " + rows.patient,
            stage="stage " + rows.label,
            ticked=np.resize(["x", ""], len(rows)),
        ).astype(str)
    )


def test_covariates_encode_new_rows_in_any_spelling_after_being_saved(samples):
    chosen = choose_covariates(samples, ["age", "SEX", "smoker", "camera", "eye"], CellReader(["Age=999"]))
    assert chosen.names == ["Age", "Sex=male", "smoker=yes", "camera=1", "camera=2", "camera=3", "eye=R"]
    saved = Covariates(**json.loads(json.dumps(asdict(chosen), sort_keys=True)))
    new = pd.DataFrame(
        {"eye": ["r", None], "age": ["61,5 yrs", 999], "sex": ["M", "woman"], "smoker": [0, "?"], "camera": [2.0, NAN]}
    )
    np.testing.assert_array_equal(saved.encode(new), [[61.5, 1, 0, 0, 1, 0, 1], [NAN, 0, NAN, NAN, NAN, NAN, NAN]])
    for wrong, message in [
        (new.assign(camera=4), "knows only 1, 2, 3"),
        (new.assign(age=9999), "implausible"),
        (new.assign(age="8 months"), "one unit"),
        (new.drop(columns="sex"), "no column 'Sex'"),
    ]:
        with pytest.raises(InputError, match=message):
            saved.encode(wrong)


@pytest.mark.parametrize(
    ("heading", "reason"),
    [
        ("label", "gives the label"),
        ("patient", "the patients"),
        ("stage", "gives the label away"),
        ("chart", "as an id does"),
        ("remark", "free text"),
        ("Date", "dates"),
        ("ticked", "write no"),
        ("Agee", "Did you mean Age"),
    ],
)
def test_columns_that_no_model_may_see_are_refused(samples, heading, reason):
    with pytest.raises(InputError, match=reason):
        choose_covariates(samples, [heading], CellReader())


def test_the_fingerprint_follows_the_unit_and_the_covariates_values(samples):
    age = choose_covariates(samples, ["age"], CellReader())
    older = replace(samples, given=samples.given.assign(Age="90"))
    by_patient = replace(samples, info=replace(samples.info, unit="patient"))
    tables = [samples, by_patient, samples.with_covariates(age), older.with_covariates(age)]
    assert len({table.fingerprint for table in tables}) == 4
    assert older.fingerprint == samples.fingerprint
