"""Running out of room: one message with the place, no half-written file, and a run that can go on."""

import errno
import logging
import tempfile
from contextlib import contextmanager
from unittest import mock

import pytest
import wandb

import layouts
from commands import refusal, retinalab, tiny
from inference.made import NETWORKS, random_model, run_of, saved
from retinalab.app.uploads import Eye, Upload, on_disk
from retinalab.errors import InputError
from retinalab.outputs import RECORD, Outputs
from retinalab.training.isolation import isolated
from retinalab.training.wandb_tracker import WandbTracker

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.usefixtures("capsys")  # keeps the output in memory, where the limit does not apply


@contextmanager
def room_for(size):
    """Writes beyond this size of file fail part way, and like those to a full disk they name no file."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_run_that_is_stopped_at_each_stage_ends_as_if_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # or another thread may still be writing when we look
    layouts.csv(tmp_path / "data")
    run, cache = tmp_path / "run", tmp_path / "cache"
    settings = ("data=csv", f"data.root={tmp_path}/data", f"cache_dir={cache}", "model.network.widths=[4,4]")
    train = ("train", *tiny(*settings, "trainer.max_epochs=2"))

    def stopped(size, *command):
        with room_for(size):
            message = refusal(*command)
        assert not list(tmp_path.rglob(".partial-*"))
        return message

    assert f"no room for {cache}/" in stopped(8000, *train, f"hydra.run.dir={run}")
    retinalab(*train, f"hydra.run.dir={tmp_path}/alone")
    assert f"no room for {run}/fold_0/last.ckpt" in stopped(8000, *train, f"hydra.run.dir={run}")
    with mock.patch("retinalab.inference.saved.save", full):
        assert f"no room for {run}/fold_0/model.safetensors" in stopped(10**9, "resume", run)
    assert f"no room for {run}/report.html" in stopped(60_000, "resume", run)
    retinalab("resume", run)
    assert (run / "predictions.csv").read_bytes() == (tmp_path / "alone/predictions.csv").read_bytes()


def test_predict_and_export_keep_their_earlier_output(tmp_path):
    run, image = run_of(tmp_path / "run", random_model(NETWORKS["pixels"])), saved(tmp_path / "a.png")
    table, model = tmp_path / "out/table.csv", tmp_path / "out/model.onnx"
    for path in (table, model):
        with Outputs().replacing(path) as scratch:
            scratch.write_text("earlier")
    with room_for(20):
        assert f"no room for {table} " in refusal("predict", run, image, "--out", table)
    with mock.patch("torch.onnx.export", return_value=mock.MagicMock(save=full)):
        assert f"no room for {model} " in refusal("export", run, "--out", model)
    assert [path.read_text() for path in table.parent.iterdir() if path.name != RECORD] == ["earlier"] * 2


def test_no_temporary_folder_has_room(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)
    with room_for(0):
        assert "TMPDIR" in refusal("train", *tiny())


def test_the_page_says_so(tmp_path):
    uploads = [Eye({"image": Upload("a.png", bytes(100))})]
    with pytest.raises(InputError, match="Free some space"), room_for(10), on_disk(uploads, tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_wandb_names_its_folder_and_hides_no_earlier_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(wandb, "init", lambda **_: mock.Mock(finish=full))
    monkeypatch.setattr(logging, "raiseExceptions", True)
    tracker = WandbTracker(mode="offline")
    with isolated(), pytest.raises(OSError) as failure, tracker.open(tmp_path, "group", "fold_0", {}):
        assert not logging.raiseExceptions
    assert failure.value.filename == str(tmp_path / "wandb")
    with pytest.raises(InputError, match="first"), tracker.open(tmp_path, "group", "fold_0", {}):
        raise InputError("first")
