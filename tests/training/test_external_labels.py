"""`evaluate` for models of several labels and of a number."""

import numpy as np
import pandas as pd
import pytest

import retinalab as package
from commands import metrics_of, refusal, retinalab
from families import raw_folder

DISEASES = ("data.task=diseases", "model=logreg", "data.covariates=[age,sex]", "report.images=false")
AGE = ("data.task=age", "model=logreg", "report.images=false")


def command(tmp_path, run, table, *settings):
    table.to_csv(tmp_path / "clinic.csv", index=False)
    data = ("data=csv", f"data.root={raw_folder(run)}", f"data.labels={tmp_path}/clinic.csv", "report.formats=[]")
    return "evaluate", f"run={run}", *data, "logger=csv", *settings, f"hydra.run.dir={tmp_path}/out"


def clinic(run):
    """A row for each of the run's images, also those that it learned from, with made-up columns."""
    ids = pd.read_csv(run / "splits.csv").id
    patients = ids.str.partition("_")[0]
    number = pd.factorize(patients)[0]
    return pd.DataFrame({"image": ids + ".jpg", "patient": patients, "Age": 40 + 3 * number, "Sex": "F"}), number


def test_labels_are_matched_by_name_and_keep_their_thresholds(trained, tmp_path):
    run = trained(*DISEASES)
    table, number = clinic(run)
    table = table.assign(AMD=number % 2, Cataract=number // 2 % 2, Retinopathy=1 - number % 2)
    retinalab(*command(tmp_path, run, table, "data.columns.label=[AMD,Cataract,Retinopathy]", "report.images=true"))

    found, metrics = pd.read_csv(tmp_path / "out/predictions.csv"), metrics_of(tmp_path / "out")
    assert list(found.id) == list(pd.read_csv(run / "predictions.csv").id)
    expected = package.load(run).predict(table, root=raw_folder(run)).set_index("patient").loc[found.id]
    columns = [f"{part}_{name}" for part in ("prediction", "p") for name in ("retinopathy", "amd")]
    np.testing.assert_allclose(found[columns], expected[columns], atol=1e-5)
    assert (
        list(found.label_amd) == list(1 - found.label_retinopathy) == list(table.groupby("patient").AMD.max()[found.id])
    )
    assert "p_glaucoma" not in found
    assert {"glaucoma.", "Cataract."} <= {
        note.split()[-1] for note in metrics["notes"] if note.startswith("Not scored")
    }


def test_one_label_is_scored_against_two_classes_of_its_name(trained, tmp_path):
    run = trained(*DISEASES)
    table, number = clinic(run)
    table = table.assign(label=np.where(number % 2, "Glaucoma", "normal"))
    retinalab(
        *command(
            tmp_path,
            run,
            table,
            "data.target=class",
            "data.unit=image",
            "threshold.sensitivity=1",
            "report.images=true",
        )
    )
    found = pd.read_csv(tmp_path / "out/predictions.csv")
    alone = table.set_index("image").loc[found.image].assign(patient=range(len(found)))
    expected = package.load(run).predict(alone, root=raw_folder(run)).p_glaucoma
    np.testing.assert_allclose(found.p_Glaucoma, expected, atol=1e-5)
    validation = pd.read_csv(run / "val_predictions.csv")
    lowest = validation.p_glaucoma[validation.label_glaucoma == 1].min()
    threshold = metrics_of(tmp_path / "out")["operating_point"]["threshold"]
    assert (validation.p_glaucoma >= threshold).equals(validation.p_glaucoma >= lowest)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["data.columns.label=[a,b]"], "no name in common"),
        (["data.columns.label=[a,b]", "meanings=[amd,amd]"], "must name another"),
    ],
)
def test_labels_that_do_not_match_are_refused(trained, tmp_path, settings, words):
    table, number = clinic(run := trained(*DISEASES))
    assert words in refusal(*command(tmp_path, run, table.assign(a=number % 2, b=number // 2 % 2), *settings))


def test_a_number_must_measure_the_same_and_keeps_the_training_median(trained, tmp_path):
    table, _ = clinic(run := trained(*AGE))
    table = table.rename(columns={"Age": "Years"})
    assert "the data has Years" in refusal(*command(tmp_path, run, table, "data.columns.label=Years"))
    retinalab(*command(tmp_path, run, table, "data.columns.label=Years", "meanings=[age]", "report.images=true"))
    found, recorded = (pd.read_csv(folder / "predictions.csv") for folder in (tmp_path / "out", run))
    np.testing.assert_allclose(
        found[["prediction", "training_median"]], recorded[["prediction", "training_median"]], atol=1e-3
    )
    assert list(found.label) == list(table.set_index("image").Years[found.image])
