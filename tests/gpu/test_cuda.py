"""Each command on a real GPU, with the CPU's exact arithmetic as the oracle. `make gpu-check` runs these."""

import json

import numpy as np
import pandas as pd
import pytest
import timm
import torch

import retinalab as package
from commands import in_own_process, metrics_of, refusal, retinalab, tiny
from families import FAMILIES, SVM, UNET, raw_folder
from inference.made import read
from retinalab.inference.saliency.maps import meaningful_methods

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

AUTO = "trainer.accelerator=auto"
CLASSIFIERS = {name: settings for name, settings in FAMILIES.items() if name != "pairs"} | {
    "resnet": ("model=resnet18", "model.network.pretrained=false"),
    "mlp": ("model=mlp",),
    "knn": ("model=knn",),
    "svm": ("model=svm",),
    "boosting": ("model=gradient_boosting",),
}
FOLDS = ("split=cv5", "split.n_folds=3", "data.patients=15", "trainer.max_epochs=2", "trainer.deterministic=true")


def files_of(run):
    root = raw_folder(run)
    return [root / name for name in read(run / "predictions.csv").image]


def bf16_tolerance(run):
    """A random ViT's features barely differ between images, so a probe magnifies their rounding: to 0.05 on a CPU."""
    return 0.1 if metrics_of(run)["model"] == "Linear probe" else 0.01


def assert_predicts_as_recorded(run, tolerance=None, **options):
    found = package.load(run, **options).predict(files_of(run)).filter(like="p_")
    np.testing.assert_allclose(
        found, read(run / "predictions.csv")[found.columns], atol=tolerance or bf16_tolerance(run)
    )


@pytest.mark.parametrize("family", CLASSIFIERS)
def test_a_default_run_takes_the_gpu_and_any_device_predicts_what_it_recorded(trained, family):
    run = trained(*CLASSIFIERS[family], AUTO)
    assert torch.cuda.get_device_name() in json.loads((run / "run.json").read_text())["device"]
    assert package.load(run).backend.device.type == "cuda"
    assert_predicts_as_recorded(run)
    assert_predicts_as_recorded(run, device="cpu")


@pytest.mark.parametrize("family", ["lightcnn", "vit", "layers"])
def test_in_32_bits_a_cpu_predicts_what_a_gpu_recorded(trained, family):
    run = trained(*CLASSIFIERS[family], AUTO, "trainer.precision=32-true")
    assert_predicts_as_recorded(run, 1e-4, device="cpu")


@pytest.mark.parametrize(
    "settings",
    [
        "model=lightcnn model.compile=true",
        "model=lightcnn trainer.precision=16-mixed trainer.gradient_clip_val=1",
        "model=lightcnn trainer.strategy=ddp +trainer.sync_batchnorm=true",
        "model=retfound_standin model.mixup=0.2 model.class_weights=true trainer.accumulate_grad_batches=2",
    ],
)
def test_the_trainers_settings_work(trained, settings):
    assert_predicts_as_recorded(trained(*settings.split(), AUTO))


@pytest.mark.parametrize("family", CLASSIFIERS)
def test_maps_and_features_are_the_cpus(trained, family):
    run = trained(*CLASSIFIERS[family], AUTO)
    files, (gpu, cpu) = files_of(run), (package.load(run, device=device) for device in ("cuda", "cpu"))
    for method in meaningful_methods(gpu.ensemble):
        ours, theirs = (each.explain(files[0], method, gpu.classes[1], 8).values for each in (gpu, cpu))
        # Guided IG's path follows the order of the gradients, which the last digits can change.
        assert np.linalg.norm(ours - theirs) <= (0.5 if method == "guided_ig" else 0.05) * np.linalg.norm(theirs), (
            method
        )
    ours = package.embed(run, files).filter(like="feature_")
    theirs = package.embed(run, files, device="cpu", precision="32-true").filter(like="feature_")
    assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs)


@pytest.mark.parametrize("settings", [FAMILIES["lightcnn"], FAMILIES["probe"], UNET, SVM], ids=lambda each: each[0])
def test_evaluate_scores_as_on_a_cpu(trained, tmp_path, settings):
    run = trained(*settings, AUTO)
    other = (f"run={run}", "data=demo", "data.patients=6", "data.size=128", "data.seed=5")
    for device in ("auto", "cpu"):
        retinalab("evaluate", *other, "logger=csv", f"device={device}", f"hydra.run.dir={tmp_path / device}")
    assert json.loads((tmp_path / "auto/run.json").read_text())["device"].startswith("cuda")
    ours, theirs = (read(tmp_path / device / "predictions.csv") for device in ("auto", "cpu"))
    if "tp" in ours:
        marked = [(each.tp + each.fp) / each[["tp", "fp", "fn", "tn"]].sum(axis=1) for each in (ours, theirs)]
        np.testing.assert_allclose(*marked, atol=0.02)
    else:
        np.testing.assert_allclose(ours.filter(like="p_"), theirs.filter(like="p_"), atol=bf16_tolerance(run))


@pytest.mark.parametrize("settings", [UNET, SVM], ids=["unet", "svm"])
def test_a_segmenter_marks_the_recorded_area(trained, tmp_path, settings):
    run = trained(*settings, AUTO)
    recorded, found = read(run / "predictions.csv"), package.load(run).predict(files_of(run), masks=tmp_path)
    field = recorded[["tp", "fp", "fn", "tn"]].sum(axis=1)
    np.testing.assert_allclose(found.lesion_share, (recorded.tp + recorded.fp) / field, atol=0.01)


def test_folds_in_parallel_and_as_jobs_equal_folds_in_turn(tmp_path):
    def train(*settings):
        done = in_own_process("train", *settings, *tiny(*FOLDS, AUTO, "data.workers=1"))
        assert done.returncode == 0, done.stderr

    train("trainer.parallel_folds=1", f"hydra.run.dir={tmp_path}/turn")
    train("trainer.parallel_folds=3", f"hydra.run.dir={tmp_path}/parallel")
    train("-m", "split.folds=0,1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", f"hydra.sweep.dir={tmp_path}")
    pd.testing.assert_frame_equal(read(tmp_path / "parallel/predictions.csv"), read(tmp_path / "turn/predictions.csv"))
    pd.testing.assert_frame_equal(*(read(tmp_path / run / "fold_1/predictions.csv") for run in ("1", "turn")))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_share_a_fold(tmp_path):
    done = in_own_process("train", *tiny(AUTO, "trainer.devices=2"), f"hydra.run.dir={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert_predicts_as_recorded(tmp_path)


def test_really_running_out_of_memory_gives_advice(tmp_path):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e8 / torch.cuda.get_device_properties(0).total_memory)
    try:
        settings = tiny("model=resnet50", "model.network.pretrained=false", AUTO)
        assert "data.batch_size" in refusal("train", *settings, f"hydra.run.dir={tmp_path}")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.full_size
@pytest.mark.parametrize("use", ["model=retfound model.", "model=probe features=retfound features."])
def test_retfounds_vit_large_is_trained_or_probed_and_explained(tmp_path, use):
    torch.manual_seed(0)
    with torch.device("cuda"):
        encoder = timm.create_model("vit_large_patch16_224", num_classes=0)
    torch.save({"model": encoder.cpu().state_dict()}, tmp_path / "weights.pth")
    settings = tiny(*f"{use}network.weights={tmp_path}/weights.pth".split(), "transforms.size=224", AUTO)
    run = tmp_path / "run"
    retinalab("train", *settings, f"hydra.run.dir={run}")
    assert metrics_of(run)["images"] > 0
    assert_predicts_as_recorded(run)
    assert package.load(run).explain(files_of(run)[0], "gradient").values.any()
