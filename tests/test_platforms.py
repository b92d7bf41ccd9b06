"""Windows's behaviour, imitated where it differs from this system's."""

import ntpath
import os
import shlex
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from commands import refusal, retinalab, tiny
from retinalab import files
from retinalab.app import server
from retinalab.cli import serve
from retinalab.data.folders import relative_ids
from retinalab.errors import InputError
from retinalab.failures import message
from retinalab.outputs import Outputs
from retinalab.shell import command_line


def test_serve_never_waits_without_a_timeout_which_ctrl_c_cannot_end_on_windows(monkeypatch):
    waits = mock.Mock(side_effect=[False, False, KeyboardInterrupt])
    monkeypatch.setattr(serve, "threading", SimpleNamespace(Event=lambda: mock.Mock(threading.Event, wait=waits)))
    monkeypatch.setattr(serve, "load_predictor", lambda _: (None, None))
    monkeypatch.setattr(server, "serving", lambda *_: nullcontext("address"))
    monkeypatch.setattr(signal, "SIGBREAK", 21, raising=False)
    with mock.patch.object(signal, "signal") as handle:
        retinalab("serve", "RUN")
    assert [0 < call.args[0] <= 1 for call in waits.call_args_list] == [True] * 3
    handle.assert_any_call(21, signal.default_int_handler)


@pytest.mark.parametrize("before", [{}, {"NO_PROXY": "intranet"}])
def test_the_servers_variables_are_undone_where_their_names_ignore_case(monkeypatch, before):
    monkeypatch.setattr(os, "environ", os._Environ(dict(before), str.upper, str, str, str))
    monkeypatch.setattr(os, "putenv", lambda *_: None)
    monkeypatch.setattr(os, "unsetenv", lambda *_: None)
    with server._environment("scratch"):
        assert os.environ["no_proxy"] == "*"
    assert dict(os.environ) == before


def test_paths_on_another_drive_stay_whole(monkeypatch):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath, fspath=os.fspath))
    root = files.common_folder([r"C:\study\a", r"D:\scans", r"c:\study\b", r"\\nas\eyes\new"])
    assert root == r"C:\study"
    paths = [r"C:\study\a\1.jpg", r"C:\2.jpg", r"D:\scans\3.jpg", r"\\nas\eyes\4.jpg"]
    found = [files.relative_path(path, root) for path in paths]
    assert found == ["a/1.jpg", "../2.jpg", "D:/scans/3.jpg", "//nas/eyes/4.jpg"]
    assert [ntpath.normpath(ntpath.join(root, path)) for path in found] == paths


@pytest.mark.parametrize(
    ("paths", "ids"),
    [
        (["C:/a/x.jpg", "D:/a/x.jpg"], ["C/a/x", "D/a/x"]),
        (["C:/a/x.jpg", "C:/a/b/y.jpg"], ["x", "b/y"]),
        (["//nas/eyes/new/x.jpg", "//nas/eyes/new/y.jpg"], ["x", "y"]),
        (["a/x.jpg", "//nas/eyes/x.jpg", "D:/x.jpg"], ["a/x", "nas/eyes/x", "D/x"]),
        (["/a/bc/x.jpg", "/a/bd/x.jpg"], ["bc/x", "bd/x"]),
    ],
)
def test_names_from_several_drives_stay_inside_an_output_folder(paths, ids):
    assert relative_ids(paths) == ids


@pytest.fixture
def refusals(monkeypatch):
    """Makes so many attempts to replace a file fail, as they do on Windows while it is open."""
    monkeypatch.setattr(files, "time", mock.Mock())
    replace = Path.replace

    def refuse(count):
        attempts = iter(range(count))

        def attempt(source, target):
            if next(attempts, None) is not None:
                raise PermissionError(13, "Access is denied", str(source))
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", attempt)

    return refuse


@pytest.mark.parametrize(("count", "before"), [(3, "old"), (99, "new")])
def test_a_file_that_is_open_for_a_moment_or_already_right_is_no_failure(tmp_path, refusals, count, before):
    (path := tmp_path / "entry").write_text(before)
    refusals(count)
    files.write_text(path, "new")
    assert path.read_text() == "new" and list(tmp_path.iterdir()) == [path]


def test_a_file_that_stays_open_is_named_and_kept(tmp_path, refusals):
    (path := tmp_path / "predicted.csv").write_text("old")
    refusals(99)
    with pytest.raises(PermissionError) as failure:
        files.write_text(path, "new")
    assert message(failure.value).startswith(f"{path}: It cannot be replaced, and may be open in another program")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_files_are_told_apart_on_a_drive_without_inodes(tmp_path, monkeypatch):
    for name in ("eye.jpg", "out.csv"):
        (tmp_path / name).touch()
    stat = Path.stat
    monkeypatch.setattr(Path, "stat", lambda path, **how: os.stat_result((*(s := stat(path, **how))[:1], 0, *s[2:])))
    Outputs().check([tmp_path / "out.csv"], [tmp_path / "eye.jpg"])
    with pytest.raises(InputError, match="would replace the input"):
        Outputs().check([tmp_path / "eye.jpg"], [tmp_path / "eye.jpg"])


@pytest.mark.parametrize(
    ("argument", "on_windows"),
    [
        (r"data.root=D:\scans", r"data.root=D:\scans"),
        ("data.root=D:\\my scans\\", r'"data.root=D:\my scans\\"'),
        ("data.classes=[no,yes]", '"data.classes=[no,yes]"'),
        ("data.patient_pattern=^([^_]+)_", '"data.patient_pattern=^([^_]+)_"'),
        ("data.columns.label=Patient's $", "'data.columns.label=Patient''s $'"),
    ],
)
def test_commands_to_paste_are_quoted_for_the_systems_shell(argument, on_windows):
    with mock.patch.object(sys, "platform", "win32"):
        assert command_line(["train", argument]) == f"train {on_windows}"
    with mock.patch.object(sys, "platform", "linux"):
        assert shlex.split(command_line(["train", argument])) == ["train", argument]


@pytest.mark.parametrize(
    "data",
    "diaretdb idrid odir aptos ddr messidor messidor2 origa g1020 acrima rimone eophtha tjdr".split(),  # noqa: SIM905
)
def test_a_missing_public_dataset_gets_its_address(tmp_path, data):
    model = ["model=unet"] * (data in ("eophtha", "tjdr"))
    words = tiny(f"data={data}", f"data.root={tmp_path}/absent", f"hydra.run.dir={tmp_path}/run", *model)
    assert "https://" in refusal("train", *words)


def test_each_diaretdb_has_its_own_address(tmp_path):
    for version, settings in ((1, []), (0, ["data.version=0"])):
        text = refusal(
            "train", *tiny("data=diaretdb", f"data.root={tmp_path}", *settings), f"hydra.run.dir={tmp_path}/r"
        )
        assert f"diaretdb{version}_v_1_1.zip from https://www.it.lut.fi/project/imageret/diaretdb{version}/" in text
