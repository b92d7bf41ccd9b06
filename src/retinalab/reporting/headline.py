"""The first screen of the report and of the terminal: what was trained on what, how good it is, what to distrust."""

import math
from dataclasses import dataclass

from retinalab.evaluation.score_names import score_name
from retinalab.reporting.layouts import LAYOUTS
from retinalab.reporting.wording import (
    Metrics,
    averaging,
    capitalised,
    counted,
    inputs_of,
    main_metric,
    number,
    sample_size,
    span,
    threshold_in_words,
    unit_of,
)
from retinalab.targets.base import higher_is_better

FIRST_NOTES = 6


@dataclass(frozen=True)
class Headline:
    """A run in a few lines.

    Attributes:
        title: The model and the data.
        facts: The task, the input, the training and the test, each in a line under its name.
        scores: The keys of the scores to show.
        verdict: How the model compares with chance, and with age and sex.
        is_good: Whether it beats both.
        reading: What is needed to read the scores.
    """

    title: str
    facts: dict[str, str]
    scores: list[str]
    verdict: str
    is_good: bool
    reading: str


def headline(metrics: Metrics) -> Headline:
    """Return the first screen of a run, given its metrics.json."""
    layout = LAYOUTS[metrics["target"]]
    tested = sample_size(metrics["images"], metrics["patients"] * metrics["patient_ids"], "test image")
    if unit_of(metrics) == "patient":
        tested = f"{counted(metrics['patients'], 'test patient')}, with {counted(metrics['images'], 'image')}"
    facts = {
        "Task": metrics.get("task") or layout.task(metrics),
        "Input": capitalised(inputs_of(metrics)),
        "Training": _training(metrics),
        "Test": f"{metrics['protocol']}: {tested}",
    }
    against_guess = _against_median if "minus_baseline" in metrics else _against_chance
    verdicts = [against_guess(metrics), *filter(None, [_against_demographics(metrics)])]
    return Headline(
        f"{metrics['model']} on {metrics['data']}",
        {name: text for name, text in facts.items() if text},
        layout.headlines(metrics),
        " ".join(text for text, _ in verdicts),
        all(is_good for _, is_good in verdicts),
        " ".join([averaging(metrics), *threshold_in_words(metrics), layout.baseline(metrics)]),
    )


def _training(metrics: Metrics) -> str:
    if not (training := metrics["training"]):
        return ""
    size = sample_size(training["images"], training["patients"])
    size = f"About {size} in each of {training['folds']} folds" if training["folds"] > 1 else size
    return f"{size}; {training['network']}" if training["network"] else size


def _against_chance(metrics: Metrics) -> tuple[str, bool]:
    key = main_metric(metrics)
    name, value, bounds = score_name(key), metrics["pooled"][key], metrics["ci95"][key]
    if value is None or bounds is None or (chance := metrics["baseline"][key]) is None:
        return f"These test images cannot tell whether the model beats chance: {name} has no interval.", False
    name = f"macro {name}" if "labels" in metrics else name
    found = f"{name} is {number(value)} ({span(bounds)}), and guessing gives {number(chance)}."
    # Folds that train on each other's test patients up to double the variance of a score that is near chance.
    margin = math.sqrt(2) * abs(value - bounds[value < chance])
    if len(metrics["folds"]) > 1 and abs(value - chance) < margin and not bounds[0] <= chance <= bounds[1]:
        return f"The model is too near chance to tell, as its folds share training patients: {found}", False
    if bounds[0] > chance:
        return f"The model beats chance: {found}", True
    if bounds[1] < chance:
        return f"The model is worse than chance: {found} Check that the labels are the right way round.", False
    return f"The model does not beat chance on these test images: {found}", False


def _against_median(metrics: Metrics) -> tuple[str, bool]:
    """Judge by the paired difference, as the error of a guess varies with the test patients too."""
    if (bounds := metrics["minus_baseline"]["ci95"]) is None:
        return "These test images cannot tell whether the model beats guessing: MAE has no interval.", False
    ours, guessed = number(metrics["pooled"]["mae"]), number(metrics["baseline"]["mae"])
    found = f"MAE is {ours} ({span(metrics['ci95']['mae'])}), and the median gives {guessed}."
    return f"The model {_outcome('mae', bounds)} guessing the median: {found}", bounds[1] < 0


def _against_demographics(metrics: Metrics) -> tuple[str, bool] | None:
    if not (other := metrics["demographic_baseline"]) or other[key := other.get("metric", "auroc")] is None:
        return None
    bounds, alone = other["difference_ci95"], f"{other['name']} alone ({score_name(key)} {number(other[key])})"
    # As in small samples; a lead over that would flatter the model.
    if other[key] < 0.5 if higher_is_better(key) else other[key] > metrics["baseline"][key]:
        return f"A model of {alone} does no better than {'chance' if higher_is_better(key) else 'the median'}.", True
    if bounds is None:
        return f"It cannot be compared with {alone}.", False
    outcome = _outcome(key, bounds)
    return (
        f"It {outcome} {alone}: the difference is {number(other['difference'])} ({span(bounds)}).",
        outcome == "beats",
    )


def _outcome(key: str, bounds: list[float]) -> str:
    """Word the interval of the model's score less another's."""
    if bounds[0] <= 0 <= bounds[1]:
        return "does not clearly beat"
    return "beats" if (bounds[0] > 0) == higher_is_better(key) else "is worse than"
