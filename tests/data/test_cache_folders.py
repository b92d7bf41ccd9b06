import os
import shutil
from importlib import metadata

import pytest

from commands import retinalab
from retinalab.data import cache_folders
from retinalab.data.cache_folders import cache_folder, code_version

KINDS = ("survey", "views", "masks", "marked", "features")


@pytest.fixture
def changed_by(tmp_path, monkeypatch):
    """The kinds of entry whose version a change to a copy of the source alters."""

    def versions():
        code_version.cache_clear()
        cache_folders._read_module.cache_clear()
        return {kind: code_version(kind) for kind in KINDS}

    def run(change):
        before = versions()
        change(tmp_path / "source")
        return {kind for kind, version in versions().items() if version != before[kind]}

    shutil.copytree(cache_folders._PACKAGE, tmp_path / "source", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache_folders, "_PACKAGE", tmp_path / "source")
    yield run
    monkeypatch.undo()
    versions()


@pytest.mark.parametrize(
    ("file", "edit", "expected"),
    [
        ("imaging/fov.py", lambda text: text.replace('"""The', '"""So, the', 1) + "\n# a comment\n", set()),
        ("imaging/fov.py", lambda text: text + "_NOISE = 5\n", set(KINDS)),
        ("imaging/contrast.py", lambda text: text + "x = 1\n", set(KINDS) - {"survey"}),
        ("data/masks.py", lambda text: text + "x = 1\n", {"masks", "marked"}),
        ("data/mask_values.py", lambda text: text + "x = 1\n", {"masks", "marked"}),
        ("imaging/curvelet_windows.py", lambda text: text + "x = 1\n", {"features"}),
        ("models/networks/backbones.py", lambda text: text + "x = 1\n", {"features"}),
    ],
)
def test_an_edit_discards_just_what_it_could_change(changed_by, file, edit, expected):
    assert changed_by(lambda source: (source / file).write_text(edit((source / file).read_text()))) == expected


def test_another_timm_discards_the_features(changed_by, monkeypatch):
    real = metadata.version
    newer = lambda name: "99" if name == "timm" else real(name)  # noqa: E731
    assert changed_by(lambda _: monkeypatch.setattr(metadata, "version", newer)) == {"features"}


def test_pruning_takes_stale_and_idle_folders_and_none_of_the_users(tmp_path, capsys):
    fresh, idle = (cache_folder(tmp_path, "views", name) for name in "ab")
    stale, theirs = tmp_path / "views" / ("0" * 32), tmp_path / "masks/graded by me"
    for folder in (fresh, idle, stale, theirs):
        folder.mkdir(parents=True)
        (folder / "array").write_bytes(bytes(2 * 10**6))
    os.utime(idle, (0, 0))

    def left_after(*arguments):
        retinalab("cache", *arguments, "--dir", tmp_path)
        return [folder for folder in (fresh, idle, stale, theirs) if folder.exists()]

    assert len(left_after()) == 4
    assert "6 MB in all" in (shown := capsys.readouterr().out) and "would free 2 MB" in shown
    assert left_after("prune") == [fresh, idle, theirs]
    assert left_after("prune", "--days", 30) == [fresh, theirs]
    assert left_after("prune", "--days", 0) == [theirs]
