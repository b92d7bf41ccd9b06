"""What a colleague can do with a bundle, and what they cannot learn from it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import retinalab as package
from inference.made import fundus, random_model, run_of, saved
from retinalab.data.covariates import Covariate, Covariates
from retinalab.inference.saved import SavedThreshold, save_threshold
from retinalab.models.features.fixed import Pixels
from retinalab.models.fitted import Affine
from retinalab.models.heads.sklearn_layers import Relu
from retinalab.models.network import Model
from retinalab.reporting.model_card import model_card

RUN = Path(__file__).parents[1] / "fixtures" / "format-2" / "logreg"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    run = shutil.copytree(RUN, tmp_path_factory.mktemp("copy") / "run")
    save_threshold(run / "fold_0", SavedThreshold("youden", None, 0.3, 0.3))
    return package.bundle(run, tmp_path_factory.mktemp("bundle"))


def test_it_is_scored_as_it_predicts_with_a_warning_first(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("retinalab.training.external.publish", lambda path, results, *_: found.append(results))
    monkeypatch.setattr("retinalab.training.external.announce", lambda path: None)
    model, found = package.load(bundle), []
    images = [saved(tmp_path / f"{number}.png", fundus(number, size=96).image) for number in range(4)]
    table = pd.DataFrame({"image": images, "patient": list("ABCD"), "label": model.classes * 2})
    package.evaluate(bundle, table, out=tmp_path / "scored", logger="csv")
    column = f"p_{model.classes[1]}"
    np.testing.assert_allclose(found[0].table[column], model.predict(images)[column], atol=1e-4)
    assert found[0].point.threshold == 0.3
    assert any("could not be checked" in note for note in found[0].metrics()["notes"][:2])
    with pytest.raises(package.InputError, match="no validation predictions"):
        package.evaluate(bundle, table, out=tmp_path / "again", logger="csv", threshold="youden")


def test_a_linear_heads_principal_components_are_not_in_it(bundle):
    def widths(folder):
        return [array.shape[1] for array in load_file(folder / "fold_0/model.safetensors").values() if array.ndim == 2]

    assert max(widths(bundle)) <= 2 < max(widths(RUN))


@pytest.mark.parametrize(("components", "is_refused"), [(19, True), (4, False)])
def test_other_heads_on_pixels_may_keep_only_a_few_components(components, is_refused, tmp_path):
    network = random_model(Pixels()).network
    sizes = [(network(network.example()).shape[1], components), (components, 2)]
    first, last = (Affine(weight=np.ones(size), bias=np.zeros(size[1])) for size in sizes)
    run = run_of(tmp_path / "run", Model(network, [first, Relu(), last]))
    shutil.copy(RUN / "splits.csv", run)  # of 20 training images
    if is_refused:
        with pytest.raises(package.InputError, match="mixtures of its few training images"):
            package.bundle(run, tmp_path / "bundle")
    else:
        assert (package.bundle(run, tmp_path / "bundle") / "bundle.json").exists()


def test_the_card_shows_the_categories_that_would_be_shared(tmp_path):
    model = random_model()
    model.covariates = Covariates((Covariate("IOP", unit="mmHg"), Covariate("site", ("Leeds", "York"))))
    run = run_of(tmp_path, model)
    assert model_card(run, package.load(run).ensemble).facts["Covariates"] == "IOP (mmHg); site (Leeds, York)"


def test_the_public_dataset_that_it_learned_from_is_refused(bundle, tmp_path):
    small = {"data.task": "referable", "data.patients": 4, "data.size": 96}
    with pytest.raises(package.InputError, match="was trained on Generated images"):
        package.evaluate(bundle, "demo", overrides=small, out=tmp_path / "scored", logger="csv")
