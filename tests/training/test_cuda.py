import numpy as np
import pandas as pd
import pytest
import torch

from commands import refusal, tiny
from retinalab.datasets.synthetic.cohort import FundusCohort
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import grey_levels
from retinalab.inference.ensemble import Ensemble
from retinalab.methods.modules import ClassificationModule

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@needs_gpu
@pytest.mark.parametrize(
    "settings",
    [
        "model=lightcnn",
        "model=lightcnn model.compile=true",
        "model=lightcnn trainer.precision=16-mixed trainer.gradient_clip_val=1",
        "model=retfound_standin model.mixup=0.2 trainer.gradient_clip_val=1",
        "model=elm",
    ],
)
def test_what_a_gpu_recorded_is_what_a_cpu_predicts(trained, shared_dir, settings):
    run = trained(*settings.split(), "trainer.accelerator=gpu")
    recorded = pd.read_csv(run / "predictions.csv")
    model = Ensemble.load(run)
    folder = FundusCohort(12, 128, 0).write(shared_dir / "cache/generated")
    images = np.stack([grey_levels(model.recipe.prepare(Source(folder / name))) for name in recorded.image])
    np.testing.assert_allclose(model(torch.tensor(images).permute(0, 3, 1, 2))[:, 1], recorded.p_referable, atol=1e-4)


@needs_gpu
def test_a_segmenter_trains_on_a_gpu(trained):
    unet = ("model=unet", "model.network.encoder.pretrained=false", "model.patch=32", "model.patches=8")
    assert np.isfinite(pd.read_csv(trained(*unet, "trainer.accelerator=gpu") / "fold_0/history.csv").val_loss).all()


def test_running_out_of_memory_gives_advice(tmp_path, monkeypatch):
    def too_large(task, batch):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(ClassificationModule, "training_loss", too_large)
    assert "accumulate_grad_batches" in refusal("train", *tiny(), f"hydra.run.dir={tmp_path}")
