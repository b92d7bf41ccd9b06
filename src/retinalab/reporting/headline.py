"""The first screen of the report and of the terminal: what was trained on what, how good it is, what to distrust."""

from dataclasses import dataclass

from retinalab.errors import listing
from retinalab.reporting.layouts import LAYOUTS
from retinalab.reporting.wording import (
    SHORT_NAMES,
    Metrics,
    averaging,
    capitalised,
    number,
    sample_size,
    span,
    threshold_in_words,
)
from retinalab.targets.kinds import TARGETS

FIRST_NOTES = 6


@dataclass(frozen=True)
class Headline:
    """A run in a few lines.

    Attributes:
        title: The model and the data.
        facts: The task, the training and the test, each in a line under its name.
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
    tested = sample_size(metrics["images"], metrics["patients"] * metrics["patient_ids"], "test image")
    facts = {"Task": _task(metrics), "Training": _training(metrics), "Test": f"{metrics['protocol']}: {tested}"}
    verdicts = [_against_chance(metrics), *filter(None, [_against_demographics(metrics)])]
    return Headline(
        f"{metrics['model']} on {metrics['data']}",
        {name: text for name, text in facts.items() if text},
        LAYOUTS[metrics["target"]].headlines(metrics),
        " ".join(text for text, _ in verdicts),
        all(is_good for _, is_good in verdicts),
        " ".join([averaging(metrics), *threshold_in_words(metrics), _baseline(metrics)]),
    )


def _baseline(metrics: Metrics) -> str:
    if not metrics["classes"]:
        return "The baseline ignores the image and marks nothing."
    return f"The baseline ignores the image and answers '{metrics['majority_class']}' every time."


def _task(metrics: Metrics) -> str:
    classes, measure = metrics["classes"], metrics["measure"]
    if not classes:
        return f"Marking the pixels of {measure or 'a lesion'}"
    names = " against ".join(f"'{name}'" for name in classes[::-1])
    names = names if len(classes) == 2 else f"{len(classes)} classes ({listing(classes)})"
    return f"{capitalised(measure)}: {names}" if measure else names


def _training(metrics: Metrics) -> str:
    if not (training := metrics["training"]):
        return ""
    size = sample_size(training["images"], training["patients"])
    size = f"About {size} in each of {training['folds']} folds" if training["folds"] > 1 else size
    return f"{size}; {training['network']}" if training["network"] else size


def _against_chance(metrics: Metrics) -> tuple[str, bool]:
    key = TARGETS[metrics["target"]].main_metric
    name, value, bounds = SHORT_NAMES[key], metrics["pooled"][key], metrics["ci95"][key]
    if value is None or bounds is None or (chance := metrics["baseline"][key]) is None:
        return f"These test images cannot tell whether the model beats chance: {name} has no interval.", False
    found = f"{name} is {number(value)} ({span(bounds)}), and guessing gives {number(chance)}."
    if bounds[0] > chance:
        return f"The model beats chance: {found}", True
    if bounds[1] < chance:
        return f"The model is worse than chance: {found} Check that the labels are the right way round.", False
    return f"The model does not beat chance on these test images: {found}", False


def _against_demographics(metrics: Metrics) -> tuple[str, bool] | None:
    if not (other := metrics["demographic_baseline"]) or other["auroc"] is None:
        return None
    bounds, alone = other["difference_ci95"], f"{other['name']} alone (AUROC {number(other['auroc'])})"
    if other["auroc"] < 0.5:  # as in small samples; a lead over that would flatter the model
        return f"A model of {alone} does no better than chance.", True
    if bounds is None:
        return f"It cannot be compared with {alone}.", False
    by = f"the difference is {number(other['difference'])} ({span(bounds)})"
    if bounds[0] > 0:
        return f"It beats {alone}: {by}.", True
    return f"It {'is worse than' if bounds[1] < 0 else 'does not clearly beat'} {alone}: {by}.", False
