"""The manual's commands and programs, run as written on tiny stand-ins for the files that they name."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from unittest import mock

import hydra
import pandas as pd
import pytest
import timm

import layouts
from commands import retinalab, tiny
from inference.made import saved
from own_data import pairs, table
from retinalab.configuration.building import build

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
STEP = re.compile(
    r"^```python\n(?P<program>(?s:.*?))^```|^(?: {4})?(?P<command>(?:retinalab|python train\.py) [a-z-].*)", re.M
)
RUN_ELSEWHERE = ("extending", "worked-study")  # by test_packaging.py, against the wheel, and by test_worked_study.py
# These need a cluster, a GPU or large weights, so only their settings are checked.
TOO_LARGE = re.compile(r"retfound|launcher|_best")


def steps(page):
    return list(STEP.finditer(page.read_text(encoding="utf-8").replace("\\\n", " ")))


def check_settings(overrides):
    """Each value of a sweep, with the first of every other."""
    choices = {key: values.split(",") for key, _, values in (word.partition("=") for word in overrides if word != "-m")}
    first = {key: values[0] for key, values in choices.items()}
    with hydra.initialize_config_module("retinalab.conf", version_base="1.3"):
        for job in {tuple((first | {key: value}).items()) for key, values in choices.items() for value in values}:
            config = hydra.compose("config", [f"{key}={value}" for key, value in job])
            assert all(build(config, group) is not None for group in ("data", "model", "transforms", "split", "imf"))


def with_stand_ins(words):
    """`data.root` becomes a folder with that dataset's layout."""
    names = next((word[5:].split(",") for word in words if word.startswith("data=")), [])
    for name in names:
        if not name.startswith("demo"):
            getattr(layouts, name)(Path("data", name))
    if "data.labels=labels.xlsx" in words:
        pd.read_csv("data/csv/labels.csv").to_excel("data/csv/labels.xlsx", index=False)
    return [f"data.root=data/{names[0]}" if word.startswith("data.root=") else word for word in words]


def run_command(command, trained):
    verb, *words = shlex.split(command.replace("python train.py", "retinalab train"), comments=True)[1:]
    if TOO_LARGE.search(command):
        return check_settings(words)
    words = with_stand_ins(words)
    if verb == "train":
        if "-m" in words:
            shutil.rmtree("SWEEP", ignore_errors=True)
        words = [*tiny(*words, "report.images=false"), "hydra.sweep.dir=SWEEP"]
        words += ["model.patch=32", "model.patches=8"] * ("model=unet" in words)
    if verb == "evaluate":
        disc_model = "acrima" in command and trained("data.task=glaucoma", "transforms.crop=disc", "model=knn")
        words = [*(f"run={disc_model}" if disc_model and word == "run=RUN" else word for word in words), "logger=csv"]
    with mock.patch("retinalab.cli.serve.threading"), mock.patch("retinalab.cli.serve.signal"):  # it stops at once
        return retinalab(
            verb, *(re.sub(r"RUN_OR_SWEEP\.*", "RUN", word) for word in words), *["--port=0"] * (verb == "serve")
        )


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.extended] * (page.stem == "configuration"))
        for page in PAGES
        if steps(page) and page.stem not in RUN_ELSEWHERE
    ],
)
def test_a_pages_commands_and_programs_run_in_order(page, trained, tmp_path, monkeypatch):
    shutil.copytree(trained(), tmp_path / "RUN")
    monkeypatch.chdir(tmp_path)
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False, **options: create(name, **options))
    for name in ("eye.jpg", "images/eye.jpg", "new_images/eye.jpg"):
        saved(Path(name))
    layouts.folder(Path("study"))
    table(Path("clinic"), patient=pairs(), label=["normal", "normal", "glaucoma", "glaucoma"])
    layouts.text(Path("list.csv"), "image", "images/eye.jpg")
    for step in steps(page):
        print(step[0])  # names the step that fails
        if step["command"]:
            run_command(step["command"], trained)
        else:
            exec(step["program"], {})


def test_the_commands_behind_the_results_page_are_valid():
    commands = runpy.run_path(str(TOP / "scripts/results/commands.py"))["COMMANDS"].values()
    # The sweeps among them differ only in values that other tests cover, and the baselines only in the model.
    kept = (each for each in commands if re.match("train (?!model=(resnet50|probe) data|.*data=csv)", each))
    for command in {re.sub(r" (imf\.band|search)=\S+", "", each) for each in kept}:
        check_settings(command.split()[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
