from functools import cache
from pathlib import Path

import hydra
import pytest

import layouts
from commands import metrics_of, retinalab, tiny
from retinalab import conf
from retinalab.configuration.building import build
from retinalab.errors import InputError

MODELS, DATASETS, EXPERIMENTS = (
    sorted(path.stem for path in (Path(conf.__file__).parent / group).glob("[a-z]*.yaml"))
    for group in ("model", "data", "experiment")
)
SEGMENTERS = {"unet", "exudate_svm"}
WITH_MASKS = {"demo", "diaretdb", "idrid", "ddr", "eophtha", "tjdr", "csv"}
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


@pytest.mark.parametrize("dataset", DATASETS)
def test_every_model_takes_every_dataset_that_has_its_kind_of_label(dataset):
    for model in MODELS:
        task = build(composed(f"model={model}", *["model.network.name=x"] * (model == "timm")), "model")
        data = build(composed(f"data={dataset}", "data.root=x"), "data")
        if dataset in WITH_MASKS if model in SEGMENTERS else dataset not in ("eophtha", "tjdr"):
            data.choose_task(task.needs_masks)
            assert data.reads_masks == (model in SEGMENTERS)
        else:
            with pytest.raises(InputError, match="This model needs"):
                data.choose_task(task.needs_masks)


@pytest.mark.parametrize("dataset", [name for name in DATASETS if not name.startswith("demo")])
def test_every_dataset_trains(tmp_path, dataset):
    getattr(layouts, dataset)(tmp_path / "data")
    unet = ["model=unet", "model.network.encoder.pretrained=false", "model.patch=32", "model.patches=4"]
    model = unet if dataset in ("eophtha", "tjdr") else ["model=knn", "model.inner_folds=2"]
    settings = (f"data={dataset}", f"data.root={tmp_path}/data", "report.images=false")
    settings += ("data.patient_pattern=^([^_]+)_",) * (dataset == "folder")
    retinalab("train", *tiny(*model, *settings), f"hydra.run.dir={tmp_path}/run")
    assert metrics_of(tmp_path / "run")["images"] > 0


@pytest.mark.parametrize("model", sorted(set(MODELS) - SEGMENTERS - {"retfound", "timm"}))
def test_every_classifier_trains_on_a_band(trained, model):
    config, settings = composed(f"model={model}"), ["transforms.size=32", "imf.band=1-2", "report.images=false"]
    if "pretrained" in config.model.get("network", {}):
        settings += ["model.network.pretrained=false", "+trainer.limit_train_batches=1"]
        settings += ["+model.network.options.depth=1"] * (model in ("vit_b16", "dinov2"))
    settings += ["features.network.pretrained=false"] * (model == "probe")
    settings += ["features.parts.dinov2={network:{pretrained:false},layers:[0]}"] * (model == "ordinal")
    assert 0 <= metrics_of(trained(f"model={model}", *settings))["pooled"]["auroc"] <= 1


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
