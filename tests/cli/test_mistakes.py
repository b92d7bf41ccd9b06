import subprocess
import sys

import pytest

import layouts
from commands import refusal, retinalab, tiny
from retinalab.cli.main import VERBS


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ("model=lightcn", "Did you mean lightcnn?"),
        ("modle=cnn", "Did you mean model?"),
        ("model.lrr=1", "Did you mean model.lr?"),
        ("batch_size=4", "Did you mean data.batch_size?"),
        ("+model.lrr=1", "no setting model.lrr"),
        ("model.lr=fast", "model.lr=fast cannot work"),
        ("model.lr=-1", "model.lr=-1 cannot work"),
        ("model.lr=1,2", "Add -m"),
        ("model.lr=(1", "Cannot read"),
        ("seed=-1", "seed=-1 cannot work"),
        ("data.batch_size=0", "data.batch_size=0 cannot work"),
        ("data.task=colour", "Choose from: referable"),
        ("data.patients=3", "Too few patients in class"),
        ("data=diaretdb data.root=nowhere", "nowhere (there is no such folder). Download"),
        ("data=csv", "data.root has no default"),
        ("imf.band=5-3", "imf.band=5-3 cannot work"),
        ("imf.band=10-10", "keeps nothing"),
        ("trainer.max_epochs=0", "trainer.max_epochs=0 cannot work"),
        ("+trainer.max_step=1", "Did you mean max_steps?"),
        ("trainer.precision=12", "trainer's settings"),
        ("trainer.precision=bf16-true", "Choose from: auto, 32-true, bf16-mixed"),
        ("trainer.precision=64", "trainer.precision=64 is not supported"),
        ("+trainer.max_steps=0", "would train nothing"),
        ("+trainer.sync_batchnorm=true trainer.devices=2", "only between GPUs"),
        ("+epochs=3", "no setting epochs for retinalab train"),
        ("+report.imagse=false", "Did you mean report.images?"),
        ("+task=grade", "no setting task"),
        ("model=resnet18 model.network.weights=absent.pth", "no weights file absent.pth"),
        ("model=retfound_standin model.network.weights=w.pth", "pretrained=false asks for random weights"),
        ("model=probe features.network.weights=w.pth features.network.pretrained=false", "asks for random weights"),
        ("model=ordinal features.parts.dinov2.network={weights:w.pth,pretrained:false}", "asks for random weights"),
        ("model=timm model.network.name=resnet19", "Did you mean resnet18?"),
        ("model=retfound", "model=dinov2"),
        ("model=svm model.head.c=[1,-1]", "model.head.c="),
        ("model=ordinal data=demo_widefield data.size=256 data.patients=24", "have no order"),
        ("model=ordinal features.parts.dinov2.layers=[-1]", " features.parts.dinov2.layers="),
        ("model=unet imf.band=3-5", "takes neither an IMF band"),
        ("model=exudate_svm data.task=haemorrhages", "use model=unet"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_folder(tmp_path, mistake, expected):
    message = refusal("train", *tiny(*mistake.split()), f"hydra.run.dir={tmp_path}/run")
    assert expected in message
    assert not (tmp_path / "run").exists()


def test_help_and_mistyped_settings_import_no_heavy_library(tmp_path):
    commands = [["--help"], *([verb, "--help"] for verb in VERBS), ["train", "model.lrr=1"], ["train", "imf.band=9-1"]]
    script = f"""
import contextlib, sys
from hydra.core.global_hydra import GlobalHydra
from retinalab.cli.main import main
for command in {commands}:
    GlobalHydra.instance().clear()
    with contextlib.suppress(SystemExit):
        main(command)
print(sorted({{"torch", "timm", "pytorch_lightning", "sklearn"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "lightcnn9" in done.stdout
    assert done.stdout.endswith("[]\n")


def test_bands_draws_a_picture_and_spares_its_input(tmp_path):
    layouts.picture(image := tmp_path / "eye.png")
    retinalab(
        "bands", image, "--out", tmp_path / "bands.png", "imf.band=1-2", "transforms.size=48", "imf.working_size=48"
    )
    assert (tmp_path / "bands.png").read_bytes().startswith(b"\x89PNG")
    assert "Cannot draw" in refusal("bands", image, "--out", image)
