"""Run folders written by released versions. Never regenerate these: a change that breaks one needs a migration."""

from pathlib import Path

import pandas as pd
import pytest

import retinalab
from commands import retinalab as command
from retinalab.configuration.building import invocation
from retinalab.configuration.composing import composed
from retinalab.imaging.capture import Source
from retinalab.training.folder import RunFolder

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = sorted(path.parent for path in FIXTURES.glob("format-*/*/metrics.json"))


def test_there_are_runs_to_open():
    assert len(RUNS) >= 8


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_released_run_opens_and_predicts_what_it_did(run, capsys):
    expected = pd.read_csv(run.with_suffix(".csv"))
    files = expected.reindex(columns=["image", "faf"]).map(lambda name: run.parent / name, na_action="ignore")
    found = retinalab.load(run).predict(Source(*row.dropna()) for _, row in files.iterrows())
    scores = [name for name in expected if name.startswith("p_") or name == "lesion_share"]
    # Decoders and CPUs differ a little; a changed recipe differs by far more.
    pd.testing.assert_frame_equal(found[scores], expected[scores], atol=2e-3)
    command("compare", run)
    assert "Validation" in capsys.readouterr().out


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_its_own_command_still_describes_it_so_that_it_can_be_resumed(run):
    folder = RunFolder(run)
    arguments = folder.provenance["command"]["arguments"]
    with composed("config", arguments) as job:
        folder.check_free(invocation(job, "model"), resume=True)
    with composed("config", [*arguments, "same_patient_ids=false"]) as job, pytest.raises(retinalab.InputError):
        folder.check_free(invocation(job, "model"), resume=True)
