"""Write the two pages of results from real runs. The datasets must lie under data/. A finished run is kept."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

import commands
from retinalab.evaluation.comparison import compare
from retinalab.evaluation.intervals import holm
from retinalab.evaluation.runs import read_runs
from retinalab.files import read_json, write_text
from retinalab.reporting.wording import main_metric, number

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Gain:
    """One run's AUROC less another's, on the same resampled patients."""

    value: float
    low: float
    high: float
    p: float

    def __str__(self) -> str:
        return f"{round(self.value, 3) + 0:+.3f} ({number(self.low)} to {number(self.high)})"


@dataclass(frozen=True)
class Results:
    folder: Path

    def make(self, name: str) -> None:
        run = self.folder / name
        if (done := run / "command.txt").exists():
            if done.read_text(encoding="utf-8") != commands.COMMANDS[name]:
                sys.exit(f"{run} was made by another command. Delete it.")
            return
        arguments = [word.format(runs=self.folder) for word in shlex.split(commands.COMMANDS[name])]
        arguments += {"train": ["logger=csv", "resume=true"], "evaluate": ["logger=csv"], "audit": []}[arguments[0]]
        if arguments[0] != "train":  # it cannot be resumed
            shutil.rmtree(run, ignore_errors=True)
        print(f"\n{name}: retinalab", *arguments, flush=True)
        before = _processor_seconds()
        with tempfile.TemporaryDirectory() as cache:  # so that no run's time is cut short by another's work
            command = [sys.executable, "-m", "retinalab", *arguments, f"hydra.run.dir={run}", f"cache_dir={cache}"]
            if subprocess.call(command):
                sys.exit(f"The run {name} failed, so the pages are unchanged.")
        write_text(run / "seconds.txt", f"{_processor_seconds() - before:.0f}")
        write_text(done, commands.COMMANDS[name])

    def metrics(self, name: str) -> dict:
        return read_json(self.folder / name / "metrics.json")

    def command(self, name: str) -> str:
        return f"`{commands.COMMANDS[name].removeprefix('train ')}`"

    def score(self, name: str, key: str = "auroc") -> str:
        metrics = self.metrics(name)
        low, high = metrics["ci95"][key]
        return f"{number(metrics['pooled'][key])} ({low:.2f} to {high:.2f})"

    def cell(self, name: str) -> str:
        """Return a run's main score and its minutes, `not run`, or nothing if there is no such run."""
        if name not in commands.COMMANDS:
            return ""
        if not (self.folder / name / "command.txt").exists():
            return "not run"
        minutes = int((self.folder / name / "seconds.txt").read_text(encoding="utf-8")) / 60
        return f"{self.score(name, main_metric(self.metrics(name)))}, {max(round(minutes), 1)} min"

    def audit(self, data: str) -> list[str]:
        found = read_json(self.folder / f"{data}_audit" / "audit.json")
        cues = [
            ("**{:.2f}**" if cue["shortcut"] else "{:.2f}" * bool(cue["label"])).format(cue["auroc"])
            for cue in found["cues"]
        ]
        sets = {finding["title"]: str(finding["groups"]) for finding in found["findings"]}
        return cues + [
            sets.get(title, "0") for title in ("Exact duplicates", "The same eye again", "Conflicting labels")
        ]

    def gain(self, name: str, over: str) -> Gain:
        runs, _ = read_runs([self.folder / over, self.folder / name])
        row = compare(runs, reference=runs[0]).scores.dropna(subset="difference").iloc[0]
        return Gain(row.difference, row.difference_low, row.difference_high, row.p)

    def filter_effects(self) -> dict[tuple[str, str, str], tuple[Gain, str]]:
        """For each dataset, model and band: its gain over no filter, and what that amounts to."""
        cases = [(d, m, b) for d in commands.ABLATION_DATA for m, bands in commands.BANDS.items() for b in bands]
        gains = [self.gain(commands.ablation(*case), commands.ablation(*case[:2], "none")) for case in cases]
        clear = holm(np.array([gain.p for gain in gains])) < 0.05
        return {
            case: (gain, ("helps" if gain.value > 0 else "hurts") if is_clear else "unclear")
            for case, gain, is_clear in zip(cases, gains, clear, strict=True)
        }


def _processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _write(page: str, results: Results) -> None:
    text = (HERE / f"{page}.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(text, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    write_text(HERE.parents[1] / "docs" / page, template.render(r=results, c=commands))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="make only these runs, and write results.md from all that are finished"
    )
    parser.add_argument("--runs", type=Path, default=Path("outputs/results"), help="where the runs are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(commands.COMMANDS):
        parser.error(f"there is no run named {min(unknown)}. Choose from: {', '.join(commands.COMMANDS)}")
    results = Results(arguments.runs)
    for name in arguments.names or commands.COMMANDS:
        results.make(name)
    _write("results.md", results)
    if not arguments.names:
        _write("paper-results.md", results)


if __name__ == "__main__":
    main()
