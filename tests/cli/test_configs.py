from contextlib import nullcontext
from functools import cache
from pathlib import Path

import hydra
import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf
from sklearn.metrics import roc_auc_score

import layouts
from commands import metrics_of, retinalab, tiny
from retinalab import conf, load
from retinalab.configuration.building import build
from retinalab.datasets.synthetic.cohort import FundusCohort
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe
from tiny_auto import AUTO

MODELS, DATASETS, EXPERIMENTS = (
    sorted(path.stem for path in (Path(conf.__file__).parent / group).glob("[a-z]*.yaml"))
    for group in ("model", "data", "experiment")
)
SEGMENTERS = {"unet", "exudate_svm"}
ONLY_MASKS = {"eophtha", "tjdr", "drive", "hrf", "chase", "les"}
WITH_EXUDATES = {"demo", "diaretdb", "idrid", "ddr", "eophtha", "tjdr", "csv"}
WITH_MASKS = ONLY_MASKS | WITH_EXUDATES | {"demo_oct", "refuge", "drishti", "origa", "g1020"}
ALIKE = {"hrf", "chase", "les", "drishti"}  # they differ from DRIVE and REFUGE only in their readers, tested elsewhere
UNORDERED = {"odir", "demo_widefield"}  # with more than two classes
WIDEFIELD = (
    "experiment=ird_retfound",
    "data=demo_widefield",
    "data.size=256",
    "data.widefield.crop=64",
    "data.patients=24",
)


@cache
def composed(*overrides):
    with hydra.initialize_config_module("retinalab.conf", version_base="1.3"):
        return hydra.compose("config", list(overrides))


def small(model):
    """Settings that leave a model's own checks as they are, but need no download and little memory."""
    tiny_vit = ["model.network.name=vit_tiny_patch16_224"] * (model == "timm")
    network = {"model.network.pretrained": "false", "features.network.pretrained": "false"}
    network |= {"model.network.encoder.pretrained": "false", "features.parts.dinov2.network.pretrained": "false"}
    config = composed(f"model={model}", *tiny_vit)
    settings = [f"{key}={value}" for key, value in network.items() if OmegaConf.select(config, key)]
    settings += ["+model.network.options.depth=1"] * (model in ("vit_b16", "dinov2", "timm"))
    settings += ["+features.network.options.depth=1"] * (model == "probe")
    settings += ["features.parts.dinov2.layers=[0]", "+features.parts.dinov2.network.options.depth=1"] * (
        model == "ordinal"
    )
    settings += AUTO[1:] * (model == "auto")
    settings += ["model.head._target_=sklearn.naive_bayes.GaussianNB"] * (model == "sklearn")
    return (f"model={model}", *tiny_vit, *settings, "transforms.size=32")


@pytest.fixture(scope="module")
def sample_table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")

    @cache
    def read(dataset, kind):
        settings = [f"data.root={folder / dataset}"] + ["data.patient_pattern=none"] * (dataset == "folder")
        if dataset.startswith("demo"):
            settings += ["data.patients=10", "data.size=256"]
        else:
            getattr(layouts, {"origa": "origa_kaggle"}.get(dataset, dataset))(folder / dataset)
        return build(composed(f"data={dataset}", *settings), "data").sample_table(folder / "cache", kind)

    return read


def refusal_for(model, dataset):
    """The start of the message for a pair that cannot work."""
    if model == "exudate_svm" and dataset in WITH_MASKS - WITH_EXUDATES:
        return "The exudate SVM"
    if model in SEGMENTERS:
        return None if dataset in WITH_MASKS else "This model needs masks"
    if (model, dataset) == ("elm", "demo_oct"):
        return "This model crops at the optic disc"
    if dataset in ONLY_MASKS:
        return "This model needs image labels"
    return "This model needs grades" if model == "ordinal" and dataset in UNORDERED else None


@pytest.mark.parametrize("model", sorted(set(MODELS) - {"retfound", "covariates"}))  # gated weights; no images
def test_a_models_own_check_takes_every_dataset_that_it_can_learn(model, sample_table):
    config = composed(*small(model))
    method, transforms, imf = (build(config, group) for group in ("model", "transforms", "imf"))
    checked = set()
    for dataset in DATASETS:
        expected = refusal_for(model, dataset)
        with pytest.raises(InputError, match=expected) if expected else nullcontext():
            samples = sample_table(dataset, method.kind)
            assert method.supports(samples.target) == (expected != "This model needs grades")
            # A check depends on the data only through these, and building a network takes a while.
            task = samples.info.task * (model in SEGMENTERS)
            if (
                case := (samples.target.outputs > 2, samples.info.geometry, task, samples.scheme.ordered)
            ) not in checked:
                method.check(samples, Recipe(samples.info.geometry, transforms, imf))
                checked.add(case)
    assert len(checked) > 0


@pytest.mark.parametrize("dataset", [name for name in DATASETS if not name.startswith("demo") and name not in ALIKE])
@pytest.mark.extended
def test_every_dataset_trains(tmp_path, dataset):
    getattr(layouts, dataset)(tmp_path / "data")
    unet = ["model=unet", "model.network.encoder.pretrained=false", "model.patch=32", "model.patches=4"]
    model = unet if dataset in ONLY_MASKS else ["model=knn", "model.inner_folds=2"]
    settings = (f"data={dataset}", f"data.root={tmp_path}/data", "report.images=false")
    settings += ("data.patient_pattern=^([^_]+)_",) * (dataset == "folder")
    retinalab("train", *tiny(*model, *settings), f"hydra.run.dir={tmp_path}/run")
    assert metrics_of(tmp_path / "run")["images"] > 0


@pytest.mark.parametrize("model", sorted(set(MODELS) - SEGMENTERS - {"retfound", "timm", "covariates", "resnet50"}))
@pytest.mark.extended
def test_every_classifier_trains_on_a_band_and_its_saved_model_gives_the_recorded_scores(trained, shared_dir, model):
    settings = ["imf.band=1-2", "report.images=false"]
    run = trained(
        *small(model), *settings, *["+trainer.limit_train_batches=1"] * ("network" in composed(*small(model)).model)
    )
    recorded = pd.read_csv(run / "predictions.csv")
    images = FundusCohort(12, 128, 0).write(shared_dir / "cache/generated")
    found = load(run, check=False).predict(images / name for name in recorded.image)
    np.testing.assert_allclose(found.p_referable, recorded.p_referable, atol=2e-4)
    assert metrics_of(run)["pooled"]["auroc"] == pytest.approx(roc_auc_score(recorded.label, recorded.p_referable))


@pytest.mark.parametrize(
    ("settings", "size", "crop"),
    [
        ("model=logreg", 64, "field"),
        ("model=logreg features=backbone", 448, "field"),
        ("model=knn features=layers", 448, "field"),
        ("model=svm features=retfound", 224, "field"),
        ("model=mlp features=curvelet", 128, "field"),
        ("model=probe", 448, "field"),
        ("model=probe features=pixels", 64, "field"),
        ("model=elm", 128, "disc"),
        ("model=elm features=backbone", 448, "disc"),
        ("model=logreg features=backbone transforms=colour_64", 64, "field"),
        ("model=logreg features=backbone transforms.size=96", 96, "field"),
        ("model=probe transforms=disc", 224, "disc"),
        ("model=resnet18 features=pixels", 224, "field"),
        ("experiment=curvelet_elm model=knn features=backbone", 128, "disc"),
        ("experiment=ird_retfound model=svm", 256, "field"),
        ("experiment=origa_best", 336, "disc"),
    ],
)
def test_features_bring_their_size_unless_the_transforms_are_chosen(settings, size, crop):
    transforms = composed(*settings.split()).transforms
    assert (transforms.size, transforms.crop) == (size, crop)


def test_a_model_brings_defaults_and_the_users_choice_wins():
    assert composed().transforms.colour == "grey" and composed().imf.band == "3-5"
    assert composed("model=resnet18").imf.band == "none"
    chosen = composed("model=lightcnn", "transforms=colour", "augment=none", "imf.band=none", "data.batch_size=3")
    assert (chosen.transforms.colour, chosen.augment.rotation, chosen.imf.band, chosen.data.batch_size) == (
        "rgb",
        0,
        "none",
        3,
    )
    assert "Backbone" in composed("model=elm", "features=backbone").model.features._target_


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_experiments_build(experiment):
    config = composed(f"experiment={experiment}")
    assert all(build(config, group) is not None for group in ("data", "model", "transforms", "augment", "split"))


def test_the_inherited_disease_recipe_gives_each_model_the_papers_settings():
    retfound, resnet, svm = (composed("experiment=ird_retfound", f"model={m}") for m in ("retfound", "resnet18", "svm"))
    assert (retfound.trainer.max_epochs, retfound.model.patience, retfound.model.layer_decay) == (60, 12, 1)
    assert (resnet.trainer.max_epochs, resnet.model.patience, resnet.model.lr) == (40, 10, 2e-4)
    assert svm.transforms == resnet.transforms and svm.transforms.input_size == 224
    assert (svm.model.reduction.components, svm.model.head.c) == (200, 1)


@pytest.mark.extended
def test_each_ablation_is_one_override_that_changes_the_result_but_not_the_folds(trained):
    small = (
        *WIDEFIELD,
        "model=retfound_standin",
        "transforms.input_size=32",
        "data.blended_pairs=2",
        "report.images=false",
    )
    ablations = ["data.widefield.modalities=faf", "data.widefield.modalities=colour", "augment=none", "model.mixup=0"]
    runs = [trained(*small), *(trained(*small, change) for change in [*ablations, "data.blended_pairs=0"])]
    assert len({(run / "predictions.csv").read_text() for run in runs}) == len(runs)
    folds = [set((run / "splits.csv").read_text().splitlines()) for run in runs]
    assert folds[1] < folds[0] and all(other == folds[0] for other in folds[2:])
