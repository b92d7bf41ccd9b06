"""How scores are named and written, in the terminal and on pages."""

from typing import Any

from retinalab.targets.kinds import TARGETS

SCORE_NAMES = {
    "auroc": "AUROC",
    "aupr": "AUPR",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "recall": "Recall (sensitivity)",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "iou": "IoU",
    "f1_macro": "F1, macro",
    "f1_weighted": "F1, weighted",
    "kappa": "Kappa",
    "qwk": "Kappa, quadratic",
    "mcc": "MCC",
    "brier": "Brier score",
}


def number(value: float | None) -> str:
    """Format a score with three decimals, or as n/a."""
    return "n/a" if value is None else f"{round(value, 3) + 0:.3f}"


def span(bounds: list[float] | None) -> str:
    """Format the bounds of a confidence interval, or return n/a."""
    return "n/a" if bounds is None else f"{number(bounds[0])} to {number(bounds[1])}"


def shown_scores(metrics: dict[str, Any]) -> dict[str, str]:
    """Return the display names of a run's scores by key, without those that are redundant or do not apply."""
    hidden = (
        {"qwk"} if len(metrics["classes"]) <= 2 else {"f1_macro", "recall"} | (set() if metrics["ordered"] else {"qwk"})
    )
    return {key: name for key, name in SCORE_NAMES.items() if key in metrics["pooled"] and key not in hidden}


def averaging(metrics: dict[str, Any]) -> str:
    """Return a sentence that says how a run's scores were averaged."""
    return TARGETS[metrics["target"]].averaging(metrics)


def cue_rows(cues: list[dict[str, Any]]) -> list[list[str]]:
    """Return the audit's cues as table rows, headings first, or an empty list if there are none."""
    rows = [
        [
            cue["cue"][0].upper() + cue["cue"][1:],
            cue["label"] or "",
            number(cue["auroc"]) if cue["label"] else "",
            number(cue["threshold"]) if cue["threshold"] and cue["threshold"] <= 1 else "",
            _verdict(cue),
        ]
        for cue in cues
    ]
    return [["Cue", "Class", "AUROC", "Counts from", "Shortcut"], *rows] if rows else []


def _verdict(cue: dict[str, Any]) -> str:
    if cue["label"] is None:
        return "no: the same in all images"
    return "YES" if cue["shortcut"] else "too few patients to tell" if cue["doubtful"] else "no"
