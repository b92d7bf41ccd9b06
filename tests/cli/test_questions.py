import shlex

import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from commands import metrics_of, refusal, retinalab, tiny
from own_data import pairs, table
from retinalab.configuration.overrides import protect
from retinalab.questions import as_list, quoted
from retinalab.training.wandb_tracker import shareable


def parsed(argument):
    return OverridesParser.create().parse_override(protect(argument, sweep=False)).value()


def test_all_is_asked_at_once_and_the_printed_command_runs(tmp_path):
    findings = [name for name in ("N", "G: open, angle", "N", "G: open, angle", "N.", "n/a") for _ in "lr"]
    root = table(tmp_path / "My clinic's", label=None, **{"Befund (neu)": findings, "Wer's": pairs()})
    run = tmp_path / "run"
    message = refusal("train", *tiny("data=csv", "model=knn"), f"data.root={root}", f"hydra.run.dir={run}")
    assert "4 things" in message and not run.exists()
    program, *arguments = shlex.split(message.splitlines()[-1])
    assert program == "retinalab"
    retinalab(*arguments)
    assert metrics_of(run)["classes"] == ["N", "G: open, angle"]
    splits = pd.read_csv(run / "splits.csv")
    assert (len(splits), splits.patient.nunique()) == (20, 10)


def test_a_default_run_keeps_the_users_test_set(tmp_path):
    root = table(tmp_path / "d", Split=["train"] * 16 + ["test"] * 8)
    arguments = [word for word in tiny("data=csv", "model=knn") if word != "split=holdout"]
    retinalab("train", *arguments, f"data.root={root}", f"hydra.run.dir={tmp_path / 'run'}")
    splits = pd.read_csv(tmp_path / "run/splits.csv")
    assert sorted(splits.id[splits.role == "test"]) == [f"z{n}" for n in range(16, 24)]
    assert splits.id.is_unique


NAMES = st.text(st.sampled_from("a1 ,:;'\"\\?/é✓+-.[("), min_size=1, max_size=6)


@given(NAMES, NAMES)
def test_any_class_name_survives_the_command_line(old, new):
    assert parsed(f"data.relabel={{{quoted(old)}:{quoted(new)},9:null}}") == [[old, new], ["9", None]]
    assert parsed(f"data.classes={as_list([old, new])}") == [old, new]


@pytest.mark.parametrize("typed", ["age >= 40", '"age >= 40"', "site in ['A', 'B']", "'A' == site", "`a b` > 1"])
def test_a_condition_needs_no_quotes_of_hydras(typed):
    assert parsed(f"data.where={typed}") == typed.strip('"')


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("features.network.weights=null,a b.pth", "null,'a b.pth'"),
        ("data.where=site in ['A','B'],age > 3", r"'site in [\'A\',\'B\']','age > 3'"),
        ("data.relabel={a:b},{a:null}", "[['a','b']],[['a',null]]"),
    ],
)
def test_a_sweeps_values_stay_apart(typed, expected):
    assert protect(typed, sweep=True).partition("=")[2] == expected


def test_a_condition_is_not_sent_to_wandb():
    assert shareable({"data": {"where": "patient != 'P7'", "task": "x"}}) == {"data": {"task": "x"}}
