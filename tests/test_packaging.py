"""The wheel, and the manual's page on users' own code, run against it from outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import layouts
from commands import metrics_of, tiny
from inference.made import saved

CHECKOUT = Path(__file__).parents[1]
PAGE = (CHECKOUT / "docs/extending.md").read_text(encoding="utf-8")
# One process runs all the commands, as each start would import torch again.
DRIVER = """
import json, runpy, sys
import retinalab.conf
from hydra.core.global_hydra import GlobalHydra
from retinalab.cli.main import main
print(retinalab.__file__, retinalab.conf.__file__)
for program, *arguments in json.loads(sys.argv[1]):
    GlobalHydra.instance().clear()
    main(arguments) if program == "retinalab" else runpy.run_path(arguments[0])
"""


@pytest.fixture
def site(tmp_path):
    """A folder with the wheel installed in it."""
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
    return tmp_path / "site"


def run_against(site, folder, commands, **variables):
    command = [sys.executable, "-c", DRIVER, json.dumps(commands)]
    environment = os.environ | {"PYTHONPATH": str(site)} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert all(path.startswith(str(site)) for path in done.stdout.partition("\n")[0].split())
    return done.stdout


def test_each_way_to_extend_works_against_the_wheel_in_at_most_twenty_lines(site, tmp_path):
    (work := tmp_path / "work").mkdir()
    files = re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", PAGE, re.M | re.S)
    assert len(files) == 5
    for name, content in files:
        assert len(content.splitlines()) <= 20
        layouts.text(work / name, content)
    for n in range(20):
        layouts.picture(work / f"study/{('normal', 'glaucoma')[n // 10]}/P{n // 2}_{n % 2}.png", n)
    saved(work / "images/eye.jpg")
    commands = [shlex.split(line) for line in re.findall(r"^    ((?:retinalab|python) .*)", PAGE, re.M)]
    commands = [
        [*each, *tiny(*each, "trainer.max_epochs=2")[: -len(each) - 1], "trainer.max_epochs=2"]
        if "train" in each
        else each
        for each in commands
    ]
    printed = run_against(
        site, work, [["retinalab", "train", *tiny()], *commands], **dict(re.findall(r"export (\w+)=(.*)", PAGE))
    )

    assert Path(re.search("Report: (.*)", printed)[1]).is_relative_to(work)
    for name in ("predicted", "lda", "recipe", "study"):
        assert (pd.read_csv(work / f"{name}.csv").status == "ok").all()
    assert json.loads((work / "net/fold_0/model.json").read_text())["network"]["arguments"]["arguments"] == {"width": 8}
    assert len(list(work.glob("maps/*.png"))) == 7 and (work / "net.onnx").exists()
    assert metrics_of(work / "lda")["folds"][0]["details"]["shrinkage"] in (0.1, 0.9)
    assert pd.read_csv(work / "recipe/fold_0/history.csv").lr[0] > 0.01
    assert metrics_of(work / "study_run")["patients"] < metrics_of(work / "study_run")["images"]
    assert "test_auroc" in printed
