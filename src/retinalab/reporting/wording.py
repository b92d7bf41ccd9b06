"""How scores are named and written, in the terminal and on pages."""

from typing import Any

from retinalab.evaluation.score_names import SCORE_NAMES, score_name
from retinalab.evaluation.score_text import rounded
from retinalab.targets.kinds import TARGETS

Metrics = dict[str, Any]  # the content of metrics.json
NO_IMAGE = "the covariates alone"  # in place of the name of a network


def number(value: float | None) -> str:
    """Format a score with three decimals or, if it is small, two significant figures; or as n/a."""
    return "n/a" if value is None else rounded(value)


def span(bounds: list[float | None] | None) -> str:
    """Format the bounds of a confidence interval, of which an unbounded one is None, or return n/a."""
    low, high = bounds or (None, None)
    if low is None:
        return "n/a" if high is None else f"{number(high)} or less"
    return f"{number(low)} or more" if high is None else f"{number(low)} to {number(high)}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 image` or `2 images`."""
    return f"{count} {noun}{'s' * (count != 1)}"


def sample_size(images: int, patients: int | None, kind: str = "image") -> str:
    """Return a count of images, and of their patients if those are known."""
    return counted(images, kind) + (f" of {counted(patients, 'patient')}" if patients else "")


def main_metric(metrics: Metrics) -> str:
    """Return the key of the score by which a run is judged."""
    return metrics.get("main_metric") or TARGETS[metrics["target"]].main_metric


def unit_of(metrics: Metrics) -> str:
    """Return what one prediction is for: `image` or `patient`."""
    return metrics.get("unit", "image")


def supports(metrics: Metrics) -> dict[str, int]:
    """Return how many test samples have each class or label."""
    groups = metrics.get("per_class") or metrics.get("per_label") or {}
    return {name: each["support"] for name, each in groups.items()}


def patient_rule(metrics: Metrics) -> str:
    """Return what completes "each patient counts once, by ..."."""
    rule = TARGETS[metrics["target"]].patient_rule
    return rule.replace("worse eye", "worst B-scan") if metrics.get("modality") == "oct" else rule


def inputs_of(metrics: Metrics) -> str:
    """Return what the model sees, or an empty text if that is one photograph."""
    columns, is_oct = joined(metrics.get("covariates", [])), metrics.get("modality") == "oct"
    if not sees_images(metrics):
        return f"only {columns}, and no image"
    if unit_of(metrics) == "patient":
        images = f"all of a patient's {'OCT B-scans' if is_oct else 'images'} together"
    else:
        images = "one OCT B-scan" if is_oct else "one image" * bool(columns)
    return images + f", with {columns}" * bool(columns)


def sees_images(metrics: Metrics) -> bool:
    """Return whether the model looks at images, and not at covariates alone."""
    return not (metrics["training"] or {}).get("network", "").endswith(NO_IMAGE)


def joined(items: list[str]) -> str:
    """Return the items as a list in a sentence."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalised(text: str) -> str:
    """Return the text with its first letter, and no other, changed to upper case."""
    return text[:1].upper() + text[1:]


def shown_scores(metrics: Metrics) -> dict[str, str]:
    """Return the display names of a run's scores by key, without those that are redundant or do not apply."""
    hidden = (
        {"qwk"} if len(metrics["classes"]) <= 2 else {"f1_macro", "recall"} | (set() if metrics["ordered"] else {"qwk"})
    )
    keys = [key for score in SCORE_NAMES for key in metrics["pooled"] if key.partition("/")[0] == score]
    return {key: SCORE_NAMES.get(key) or score_name(key) for key in keys if key not in hidden}


def averaging(metrics: Metrics) -> str:
    """Return a sentence that says how a run's scores were averaged."""
    return TARGETS[metrics["target"]].averaging(metrics)


def threshold_in_words(metrics: Metrics) -> list[str]:
    """Return a sentence on how a probability became a prediction, or none if the likeliest of several classes did."""
    if point := metrics["operating_point"]:
        return [point["description"]]
    if metrics["given_predictions"]:
        return [f"The predicted {'labels' if 'labels' in metrics else 'classes'} are those that the table gave."]
    if "labels" in metrics:
        return ["Each label is predicted from a probability of 0.5."]
    if len(metrics["classes"]) == 2 and metrics["are_probabilities"]:
        sample = "A patient" if unit_of(metrics) == "patient" else "An image"
        return [f"{sample} is called {metrics['classes'][1]} above a probability of 0.5."]
    return []


def cue_rows(cues: list[dict[str, Any]]) -> list[list[str]]:
    """Return the audit's cues as table rows, headings first, or an empty list if there are none."""
    rows = [
        [
            capitalised(cue["cue"]),
            cue["label"] or "",
            number(cue["auroc"]) if cue["label"] else "",
            number(cue["threshold"]) if cue["threshold"] and cue["threshold"] <= 1 else "",
            _verdict(cue),
        ]
        for cue in cues
    ]
    return [["Cue", "Class", "AUROC", "AUROC needed", "Shortcut"], *rows] if rows else []


def _verdict(cue: dict[str, Any]) -> str:
    if cue["label"] is None:
        return "no: the same in all images"
    if cue["shortcut"]:
        return "YES"
    if cue.get("predicts"):
        return "no: a clinical predictor" if cue["kind"] == "clinical" else "if it is not clinical"
    return "too few patients to tell" if cue["doubtful"] else "no"
