import re

import pandas as pd
import pytest
from PIL import Image

import layouts
from commands import metrics_of, refusal, retinalab, tiny
from families import SVM, UNET
from retinalab.datasets.synthetic.cohort import FundusCohort

SAME = ("data=demo", "data.patients=12", "data.size=128", "logger=csv")
GRADER = ("model=knn", "data.task=grade", "data.patients=18", "split=official")


def evaluated(tmp_path, run, *settings):
    retinalab("evaluate", f"run={run}", "logger=csv", *settings, f"hydra.run.dir={tmp_path}/out")
    return pd.read_csv(tmp_path / "out/predictions.csv"), metrics_of(tmp_path / "out")


@pytest.mark.parametrize("settings", [(), ("model=knn",), UNET, SVM])
def test_on_its_own_data_a_run_meets_only_its_test_images_and_scores_as_it_did(trained, tmp_path, settings):
    run = trained(*settings)
    predictions, metrics = evaluated(tmp_path, run, *SAME)
    pd.testing.assert_frame_equal(predictions, pd.read_csv(run / "predictions.csv"), atol=1e-5)
    assert "20 images that the run learned from were left out." in metrics["notes"]


def test_a_grader_is_scored_as_referable_in_a_sweep(trained, tmp_path):
    run = trained("model=logreg", *GRADER[1:])  # one that has saliency maps
    data = ("data=demo", "data.patients=18", "data.size=128", "data.task=grade,referable", "logger=csv")
    retinalab("evaluate", "-m", f"run={run}", *data, f"hydra.sweep.dir={tmp_path}")
    grades, referable = (pd.read_csv(tmp_path / f"{job}/predictions.csv") for job in "01")
    assert list(referable.p_referable) == pytest.approx(
        list(grades[["p_moderate", "p_severe", "p_proliferative"]].sum(axis=1)), abs=1e-6
    )
    assert list(referable.label == "referable") == list(~grades.label.isin(["no_dr", "mild"]))
    point = metrics_of(tmp_path / "1")["operating_point"]
    assert point["rule"] == "youden" and metrics_of(tmp_path / "0")["operating_point"] is None
    assert (referable.prediction == "referable").equals(referable.p_referable >= point["threshold"])
    assert re.search(
        r"referable\): [\w ]+ for (no_dr|mild|mod|sev|pro)", (tmp_path / "1/report.html").read_text("utf-8")
    )


def test_resized_and_renamed_training_images_are_found(trained, tmp_path, shared_dir):
    run = trained()
    folder = FundusCohort(12, 128, 0).write(shared_dir / "cache/generated")
    roles = pd.read_csv(run / "splits.csv")
    for n, sample in enumerate(roles.id):
        (tmp_path / "data" / "01"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.open(folder / f"{sample}.jpg").resize((240, 192)).save(tmp_path / f"data/{n % 2}/{n}.png")
    data = ("data=folder", f"data.root={tmp_path}/data", "meanings=[not_referable,referable]")
    predictions, _ = evaluated(tmp_path, run, *data)
    assert {int(name[2:]) for name in predictions.id} == set(roles.index[roles.role == "test"])


def test_a_segmenter_scores_whole_images_where_there_are_only_grades(trained, tmp_path):
    layouts.messidor(tmp_path / "data")
    predictions, metrics = evaluated(tmp_path, trained(*UNET), "data=messidor", f"data.root={tmp_path}/data")
    assert predictions.label.value_counts().to_dict() == {"exudates": 8, "no_exudates": 4}
    assert any("oedema grade above 0" in note for note in metrics["notes"])


@pytest.mark.parametrize(
    ("settings", "data", "reason"),
    [(GRADER, "origa", "the data has glaucoma"), (GRADER, "acrima", "only crops"), (UNET, "origa", "no masks")],
)
def test_what_does_not_match_is_refused(trained, tmp_path, settings, data, reason):
    getattr(layouts, data)(tmp_path / "data")
    arguments = (
        f"run={trained(*settings)}",
        f"data={data}",
        f"data.root={tmp_path}/data",
        f"hydra.run.dir={tmp_path}/out",
    )
    assert reason in refusal("evaluate", *arguments)
    assert not (tmp_path / "out").exists()


def test_new_photographs_of_patients_that_the_run_knows_are_left_out(tmp_path):
    for visit in ("first", "second"):
        layouts.csv(tmp_path / visit)
    for n in range(12):
        layouts.picture(tmp_path / f"second/images/img{n}.png", 100 + n)
    retinalab("train", *tiny("data=csv", f"data.root={tmp_path}/first"), f"hydra.run.dir={tmp_path}/run")
    later = ("data=csv", f"data.root={tmp_path}/second")
    predictions, _ = evaluated(tmp_path, tmp_path / "run", *later)
    assert set(predictions.patient) == set(pd.read_csv(tmp_path / "run/predictions.csv").patient)
    assert len(evaluated(tmp_path / "other", tmp_path / "run", *later, "same_patient_ids=false")[0]) == 12
