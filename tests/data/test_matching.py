import numpy as np
import pytest

from retinalab.datasets.retinopathy import Messidor
from retinalab.errors import InputError
from retinalab.targets.label_scheme import GLAUCOMA, RETINOPATHY, LabelScheme
from retinalab.targets.matching import match

GRADE, REFERABLE = RETINOPATHY["grade"], RETINOPATHY["referable"]


def test_a_grader_is_scored_as_referable_by_summing_its_grades():
    pooled = match(GRADE, REFERABLE).pooled(np.array([[0.1, 0.2, 0.3, 0.15, 0.25]]))
    np.testing.assert_allclose(pooled, [[0.3, 0.7]])


def test_grades_are_merged_for_a_coarser_model():
    assert list(match(REFERABLE, GRADE).of_data.values()) == ["not_referable"] * 2 + ["referable"] * 3


@pytest.mark.parametrize(
    ("model", "data", "reason"),
    [
        (REFERABLE, RETINOPATHY["any"], "different places"),
        (GRADE, Messidor.tasks["grade"], "four-level"),
        (GLAUCOMA, REFERABLE, "gives glaucoma"),
        (GLAUCOMA, LabelScheme.of("", "0", "1"), "names differ"),
    ],
)
def test_scales_that_do_not_match_are_refused_with_the_reason(model, data, reason):
    with pytest.raises(InputError, match=reason):
        match(model, data)


def test_own_classes_match_by_name_or_by_the_users_word():
    assert match(GLAUCOMA, LabelScheme.of("", "Glaucoma", "Normal")).of_data == {
        "Glaucoma": "glaucoma",
        "Normal": "normal",
    }
    assert match(GLAUCOMA, LabelScheme.of("", "0", "1"), ["glaucoma", "normal"]).of_data == {
        "0": "glaucoma",
        "1": "normal",
    }


def test_numbers_of_a_shorter_scale_need_the_users_word():
    grades, binary = LabelScheme.of("", *"01234"), LabelScheme.of("", "0", "1")
    with pytest.raises(InputError, match="meanings"):
        match(grades, binary)
    np.testing.assert_allclose(match(grades, binary, ["0+1", "2+3+4"]).pooled(np.full((1, 5), 0.2)), [[0.4, 0.6]])
