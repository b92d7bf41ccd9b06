import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from commands import tiny

CHECKOUT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_and_trains_from_an_empty_folder(tmp_path):
    source = tmp_path / "source"
    for folder in ("src", "conf"):
        shutil.copytree(CHECKOUT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    expected = {
        f"retinalab/{path.relative_to(top)}"
        for folder, top in (("src", source / "src/retinalab"), ("conf", source))
        for path in (source / folder).rglob("*.*")
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], capture_output=True, check=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("retinalab/")} == expected
        wheel.extractall(tmp_path / "site")

    (empty := tmp_path / "empty").mkdir()
    script = "import retinalab.conf as c; print(c.__file__); import retinalab.cli.main as m; m.main()"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    command = [sys.executable, "-c", script, "train", *tiny()]
    printed = subprocess.run(command, cwd=empty, env=environment, capture_output=True, text=True, check=True).stdout
    assert printed.startswith(str(tmp_path / "site"))
    assert Path(printed.rpartition("Report: ")[2].strip()).is_relative_to(empty)
