"""A setting that has no effect is refused, or named before the work and in the run's notes."""

import re

import pytest

from commands import metrics_of, refusal, retinalab, tiny

UNET = "model=unet model.network.encoder.pretrained=false model.patch=32 model.patches=4"


def named(text):
    lists = re.findall(r"Settings with no effect, as .*: (.*)\.", text)
    return {name for names in lists for name in names.split(", ")}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("model=lightcnn augment=standard data.balanced_sampler=true", ""),
        ("model=lightcnn features=curvelet features.angles=8 search=poa", "features search"),
        ("model=lightcnn augment.gamma=0.1 transforms.disc_share=0.3", "augment.gamma transforms.disc_share"),
        ("imf.band=none imf=pyemd +trainer.sync_batchnorm=true", "imf trainer.sync_batchnorm"),
        ("+side=64 transforms.size=${side}", ""),
        ("model=elm search=poa features=pixels", "trainer.max_epochs"),
        (
            "model=knn search=poa augment.rotation=9 data.blended_pairs=2",
            "search augment data.blended_pairs trainer.max_epochs",
        ),
        ("model=ordinal features=pixels model.head.cup_weight=1", "model.head.cup_weight trainer.max_epochs"),
        (f"{UNET} data.balanced_sampler=true data.blended_pairs=2", "data.balanced_sampler data.blended_pairs"),
        (
            "model=exudate_svm augment=standard data.batch_size=2",
            "augment data.batch_size trainer.accelerator trainer.max_epochs",
        ),
        ("experiment=imf_lightcnn data=demo model=lightcnn", ""),
        ("experiment=ird_retfound data=demo model=svm transforms.input_size=64", "augment trainer.max_epochs"),
    ],
)
def test_they_are_named_before_any_image_is_prepared(tmp_path, monkeypatch, capsys, settings, expected):
    def stop(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("retinalab.training.run.plan_and_prepare", stop)
    with pytest.raises(SystemExit, match="130"):
        retinalab("train", *tiny(*settings.split()), f"hydra.run.dir={tmp_path}")
    assert named(capsys.readouterr().err) == set(expected.split())


def test_a_sweep_goes_on_and_only_the_runs_concerned_have_the_note(tmp_path):
    settings = tiny("model=elm,knn", "search=poa", "search.iterations=1", "features=pixels", "report.images=false")
    retinalab("train", "-m", *settings, f"hydra.sweep.dir={tmp_path}")
    assert ["search" in named("\n".join(metrics_of(tmp_path / job)["notes"])) for job in "01"] == [False, True]


@pytest.mark.parametrize("command", ["evaluate run=RUN", "audit"])
@pytest.mark.parametrize("setting", ["+sensitivity=0.9", "+search=poa", "+trainer.devices=2", "+data.colour=red"])
def test_the_other_commands_refuse_what_they_do_not_read(tmp_path, command, setting):
    message = refusal(*command.split(), "data=demo", setting, f"hydra.run.dir={tmp_path}/out")
    assert f"There is no setting {setting[1:].partition('=')[0]}" in message
