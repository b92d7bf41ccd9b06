import pandas as pd
import pytest

from retinalab.data.cells import CellReader
from retinalab.data.findings import FindingsReader, combining_cells
from retinalab.data.patient_labels import label_text
from retinalab.errors import InputError
from retinalab.targets.multilabel import MultiLabel


def read(relabel=None, blank=None, unknown=(), **columns):
    """The labels' names, each row's label, and the likeliest answers to the questions."""
    table = pd.DataFrame({name: text.split("|") for name, text in columns.items()})
    reader = FindingsReader(CellReader(unknown), relabel or {}, blank, [])
    found = reader.read(table)
    settings = [question.answers[0].setting for question in reader.questions + reader.cells.questions()]
    return list(found), "|".join(label_text(MultiLabel.named(*found), found)), settings


@pytest.mark.parametrize(
    "written", ["1|0||0", "Yes|no|N/A|NO.", "1.0|0.0|?|0,0", "TRUE|False|-|f", "+|-||-", "✓|x||✗", "AMD|no AMD||nein"]
)
def test_yes_and_no_are_read_in_any_spelling_and_the_rest_stays_unknown(written):
    assert read(DR="0|1|1|", AMD=written) == (["DR", "AMD"], "01|10|1?|?0", [])


def test_the_empty_cells_of_a_column_of_ticks_are_asked_about():
    columns = {"DR": "0|1||1", "AMD": "x||-|X"}
    assert read(**columns)[2] == ["data.blank_means_no=[AMD]"]
    assert read(blank=["amd"], **columns)[1:] == ("01|10|?0|11", [])
    assert read(blank=True, **columns)[1:] == ("01|10|00|11", [])
    assert read(blank=False, **columns)[1:] == ("01|1?||11", [])


def test_grades_and_remarks_are_not_taken_for_yes_or_no():
    columns = {"DR": "0|1|2|3", "AMD": "no|yes|suspect|no"}
    assert read(**columns)[2] == ["data.unknown_values=[DR=2,DR=3,AMD=suspect]"]
    assert read({"2": "yes", "3": "yes"}, unknown=["AMD=suspect"], **columns)[1:] == ("00|11|1?|10", [])


@pytest.mark.parametrize(
    "written", ["DR;AMD", "amd , dr", "DR + AMD", "DR/AMD", "DR and AMD", "DR\uff0cAMD", "['DR', 'AMD']", "DR AMD"]
)
def test_lists_are_read_with_any_separator(written):
    assert read(dx=f"DR|AMD|{written}|Normal|N/A|DR|AMD") == (["AMD", "DR"], "01|10|11|00||01|10", [])


def test_an_empty_list_is_never_guessed():
    assert read(dx="DR|AMD;DR|")[2] == ["data.blank_means_no=true"]
    assert read(dx="DR|AMD;DR||normal")[2] == ["data.blank_means_no=false"]
    assert read(blank=True, dx="DR|AMD;DR|")[1] == "01|11|00"
    assert read(blank=False, dx="DR|AMD;DR|")[1] == "01|11|"


def test_doubts_in_a_list_stay_unknown():
    assert read(dx="DR;AMD?|AMD;no DR|ungradable", unknown=["ungradable"]) == (["AMD", "DR"], "?1|10|", [])
    assert read(dx="DR|AMD|ungradable")[2] == ["data.unknown_values=[dx=ungradable]"]
    assert read(first="DR|AMD|none", second="AMD||") == (["AMD", "DR"], "11|10|00", [])
    with pytest.raises(InputError, match="names no finding"):
        read(dx="[1, 0]|[0, 1]")


def test_a_column_is_told_from_a_list_by_its_cells():
    assert read(DR="no|No|") == (["DR"], "0|0|", [])
    assert read(DR="DR|DR|none|DR;AMD") == (["AMD", "DR"], "01|01|00|11", [])


def test_merged_labels_are_absent_only_if_all_are():
    columns = {"NPDR": "1|0|0|", "PDR": "|0||1", "Other": "1|0|1|0", "AMD": "0|1|1|0"}
    assert read({"npdr": "DR", "PDR": "DR", "other": None}, False, **columns)[:2] == (["DR", "AMD"], "10|01|?1|10")


def test_only_cells_that_join_other_labels_look_like_lists():
    labels = pd.Series(["DR", "AMD", "DR;AMD", "mild, non-proliferative", "6/9", "6", "9", "no DR"])
    assert combining_cells(labels).tolist() == ["DR;AMD"]
