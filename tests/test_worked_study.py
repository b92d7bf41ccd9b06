"""The worked study's notebook, run as it is written."""

import json
import runpy
import shlex
from pathlib import Path

import pandas as pd

from commands import metrics_of, retinalab

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "notebook.py"))
NOTEBOOK = json.loads(SCRIPT["NOTEBOOK"].read_text("utf-8"))


def test_the_notebook_is_the_page():
    assert SCRIPT["notebook"](SCRIPT["PAGE"].read_text("utf-8")) == NOTEBOOK, "Run python scripts/notebook.py"


def test_the_notebook_runs_and_finds_what_its_text_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for lines in (cell["source"] for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"):
        if lines[0].startswith("!"):
            for line in "".join(lines).replace("\\\n", " ").splitlines():
                retinalab(*shlex.split(line.removeprefix("!retinalab ")))
        else:
            exec("".join(lines), variables)

    study = tmp_path / "study"
    audit = (study / "audit" / "audit.html").read_text("utf-8")
    assert "p0001_left" in audit and "p0003_left" in audit
    model, baseline = (pd.read_csv(study / name / "predictions.csv", index_col="id") for name in ("disc", "baseline"))
    assert model.fold.to_dict() == baseline.fold.to_dict()
    assert len(model) == 71
    assert len(pd.read_csv(study / "comparison" / "comparison.csv")) == 2
    assert metrics_of(study / "report")["pooled"]["auroc"] == metrics_of(study / "disc")["pooled"]["auroc"] > 0.7
    assert pd.read_csv(study / "predicted.csv").status.tolist() == ["ok", "ok"]
