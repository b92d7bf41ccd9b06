"""Whole runs of model=auto on generated images, with a tiny network of random weights."""

import json
import shutil

import numpy as np
import pytest

from commands import retinalab, tiny
from families import raw_folder
from inference.made import read
from retinalab.imaging.source import Source
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.saliency.maps import saliency_map, usual_method
from retinalab.methods import auto
from retinalab.methods.auto_features import ViewFeatures
from tiny_auto import AUTO

GLAUCOMA = (*AUTO, "data.task=glaucoma")


def sight_of(run, ensemble):
    row = read(run / "predictions.csv").iloc[0]
    return row, PreprocessedImage.of(Source(raw_folder(run) / row.image), ensemble.recipe)


def test_the_saved_model_has_the_chosen_views_and_repeats_its_scores(trained):
    run = trained(*GLAUCOMA)
    ensemble = Ensemble.load(run)
    row, sight = sight_of(run, ensemble)
    assert ensemble(sight.batch())[0, 1].item() == pytest.approx(float(row[f"p_{ensemble.classes[1]}"]), abs=1e-3)
    tried = json.loads((run / "fold_0" / "fold.json").read_text())["details"]["tried"]
    assert sum(each["weight"] for each in tried) == pytest.approx(1)
    assert all(each["view"] in (run / "report.html").read_text() for each in tried)
    assert usual_method(ensemble) == "patches"
    assert saliency_map(ensemble, sight, "patches", ensemble.classes[1]).values.any()


def test_a_resumed_run_keeps_its_plan_and_computes_no_view_again(trained, tmp_path, monkeypatch):
    first = trained(*GLAUCOMA)
    run = shutil.copytree(first, tmp_path / "run")
    shutil.rmtree(run / "fold_0")
    (run / "metrics.json").unlink()
    monkeypatch.setattr(auto, "frozen_plan", None)
    monkeypatch.setattr(ViewFeatures, "_describe", None)
    retinalab("resume", run)
    assert read(run / "predictions.csv").equals(read(first / "predictions.csv"))


def test_a_disc_crop_that_is_enough_is_all_that_is_saved(trained, tmp_path, monkeypatch):
    def planted(self, view, data, rows, backend):
        noise = np.random.default_rng(0).random(real(self, view, data, rows, backend).shape, np.float32)
        return noise + 10 * data.samples.labels[rows, None].astype(np.float32) * (view.frame == "disc")

    real = ViewFeatures.of_samples
    monkeypatch.setattr(ViewFeatures, "of_samples", planted)
    retinalab("train", *tiny(*GLAUCOMA), f"hydra.run.dir={tmp_path}")
    (network,) = Ensemble.load(tmp_path).networks
    assert network.spec.reads_only_disc
    assert len(json.loads((tmp_path / "plan.json").read_text())["work"]["further"]) == 2
    assert len(json.loads((tmp_path / "fold_0" / "fold.json").read_text())["details"]["tried"]) == 2


def test_a_plan_to_fine_tune_trains_the_network(trained):
    run = trained(*GLAUCOMA, "model.fine_tune=true")
    assert "fine-tunes" in (run / "report.html").read_text()
    assert len(read(run / "fold_0" / "history.csv")) == 1
    assert Ensemble.load(run).networks[0].outputs == 2
