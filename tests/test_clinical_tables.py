"""Missing eyes, covariates in another unit and skewed numbers, as a clinic's tables have them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from retinalab.audit.demographic_baseline import baseline_within
from retinalab.data.covariates import Covariate, Covariates
from retinalab.data.measurements import plausible_range
from retinalab.evaluation.runs import FinishedRun
from retinalab.imaging.recipe import Geometry, Recipe
from retinalab.imaging.source import Source
from retinalab.inference.batching import preprocess
from retinalab.inference.inputs import InputForm, Item, gather
from retinalab.inference.preprocessed_image import UnlikeTraining
from retinalab.inference.samples import Sample, by_patient
from retinalab.inference.scoring import apply
from retinalab.models.calibration import fit_calibration
from retinalab.targets.continuous import Continuous


@pytest.mark.parametrize("blank", ["", "N/A"])
@pytest.mark.parametrize(
    "text",
    [
        "patient,image,IOP\n1,a.png,10\n1,{0},30\n2,b.png,12\n2,c.png,14\n3,{0},20\n",
        "patient,OS,OD,IOP OS,IOP OD\n1,a.png,{0},10,30\n2,b.png,c.png,12,14\n3,{0},{0},20,20\n",
    ],
)
def test_a_patient_with_a_row_for_a_missing_eye_is_predicted_from_the_other(tmp_path, text, blank):
    for name in "abc":
        (tmp_path / f"{name}.png").touch()
    (tmp_path / "list.csv").write_text(text.format(blank))

    form = InputForm(Geometry(), "patient", Covariates((Covariate("IOP"),)))
    samples = by_patient(gather([tmp_path / "list.csv"], form))

    assert [(each.patient, bool(each.problem)) for each in samples] == [("1", False), ("2", False), ("3", True)]
    assert [(len(each.items), each.covariates[0]) for each in samples[:2]] == [(1, 10), (2, 13)]


def test_one_patient_with_one_eye_is_still_read_as_a_row_per_patient(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "list.csv").write_text("patient,OS,OD,IOP OS,IOP OD\n1,,a.png,,17\n")

    (item,) = gather([tmp_path / "list.csv"], InputForm(Geometry(), "patient", Covariates((Covariate("IOP"),))))

    assert (item.source.eye, item.problem, item.covariates[0]) == ("right", "", 17)


@pytest.mark.parametrize(
    ("trained", "usual", "other_unit"),
    [([4.6, 11.2], 15, 48), ([28, 110], 18, 6.5), ([35, 88], 18, 744), ([0, 25], 60, 200), ([-9, 4], -22, -275)],
)
def test_a_covariate_in_another_unit_is_marked(trained, usual, other_unit):
    columns = (Covariate("site", ("a", "b", "c")), Covariate("level", limits=plausible_range(pd.Series(trained))))
    form = InputForm(Geometry(), covariates=Covariates(columns), uses_images=False)

    def prepared(value, profiles):
        sample = Sample((Item(Source(None), covariates=np.float32([0, 1, 0, value])),))
        return preprocess(sample, Recipe(Geometry()), form, profiles)

    assert (prepared(usual, {}).covariates[-1], prepared(np.nan, {}).imputed) == (usual, ("level",))
    assert prepared(other_unit, None).covariates[-1] == other_unit
    with pytest.raises(UnlikeTraining, match=f"level {other_unit}. Check the unit"):
        prepared(other_unit, {})


@pytest.mark.parametrize("seed", range(3))
def test_calibration_leaves_a_skewed_number_better_than_the_median(seed):
    signal, noise = np.random.default_rng(seed).normal(size=(2, 4000))
    labels, best = np.exp(0.6 * signal + noise).astype(np.float32), np.exp(0.6 * signal).astype(np.float32)[:, None]

    calibrated = apply(fit_calibration(best[:300], labels[:300]), best)[:, 0]

    errors = [np.abs(labels - guess)[300:].mean() for guess in (best[:, 0], calibrated, np.median(labels))]
    assert errors[1] < 1.04 * errors[0] < errors[2]


def test_age_and_sex_alone_are_no_easier_to_beat_than_the_median_of_a_skewed_number():
    random, ids = np.random.default_rng(0), [f"{number:03}" for number in range(600)]
    labels, columns = random.lognormal(0, 1.2, 600), {"id": ids, "image": ids, "patient": ids, "repeat": 0}
    table = pd.DataFrame(columns | {"fold": np.arange(600) % 5, "label": labels, "prediction": np.median(labels)})

    found = baseline_within(table.assign(age=random.integers(30, 80, 600)), Continuous.named("CRP"))

    assert found["mae"] == pytest.approx(np.abs(labels - np.median(labels)).mean(), rel=0.04)


def test_networks_with_other_covariates_are_not_ranked_by_the_validation_set_that_weighed_them():
    def use(details, *covariates):
        metrics = {"folds": [{"details": details}], "covariates": list(covariates)}
        return FinishedRun.validation_use.fget(SimpleNamespace(metrics=metrics, config={}))

    assert use({"epoch": 3}) != use({"epoch": 3}, "age", "sex") == use({"epoch": 5}, "sex", "age")
    assert use({}) == use({}, "age")
