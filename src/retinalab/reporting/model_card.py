"""What a model is, what it learned from and how well it did, for the web page and for bundles."""

import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from retinalab.data.covariates import Covariate
from retinalab.evaluation.score_names import score_name
from retinalab.inference.bundle import without_folder, write_bundle
from retinalab.inference.decisions import decision_rule
from retinalab.inference.ensemble import BUNDLE, Ensemble
from retinalab.reporting.headline import headline
from retinalab.reporting.model_methods import network_in_words
from retinalab.reporting.results import DESCRIPTION, training_of
from retinalab.reporting.wording import Metrics, averaging, capitalised, joined, number, sees_images, span
from retinalab.run_files import read_config, read_metrics, read_record, read_run_table, reading
from retinalab.targets.thresholds import written

_NO_SCORES = "This run has no test scores."
_GENERATED = "It learned from generated images, so it says nothing about real eyes."
_SCORED = "Each fold's model was scored on test data that it did not learn from."
_ELSEWHERE = "It may do worse with another camera or population."


@dataclass(frozen=True)
class ModelCard:
    """A model in a few lines, none of which names a patient or an image.

    Attributes:
        title: The model and its data.
        summary: Its main score.
        facts: The task, the training, the test and the input, each in a line under its name.
        scores: The name, value and 95% confidence interval of the main scores, as text.
        remarks: What is needed to judge them.
    """

    title: str
    summary: str
    facts: dict[str, str] = field(default_factory=dict)
    scores: list[list[str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def model_card(run: Path, ensemble: Ensemble) -> ModelCard:
    """Return the card of a run or a bundle, of which `ensemble` holds the models in use."""
    if (run / BUNDLE).exists():
        with reading(run / BUNDLE):
            try:
                card = ModelCard(**read_record(run / BUNDLE, "card")["card"])
            except TypeError as error:
                raise ValueError("its card is incomplete") from error
    elif (run / "metrics.json").exists() and read_record(run / "metrics.json"):
        card = _of_run(run)
    else:
        card = ModelCard("An unfinished model", _NO_SCORES)
    folds = ensemble.folds
    used = f"The mean of {len(folds)} folds' models" if len(folds) > 1 else f"The model of fold {folds[0]}"
    covariates = "; ".join(map(_in_words, ensemble.form.covariates.columns))
    return replace(card, facts=card.facts | ({"Covariates": covariates} if covariates else {}) | {"In use": used})


def export_bundle(run: Path, folder: Path, fold: int | None = None) -> None:
    """Write a run's models, or only the one of `fold`, as a bundle in a new or empty folder."""
    ensemble = Ensemble.load(run, fold)
    card = model_card(run, ensemble)
    card = replace(card, title=without_folder(card.title))
    write_bundle(run, ensemble, folder, asdict(card), _markdown(card, decision_rule(ensemble).thresholds()))


def _in_words(covariate: Covariate) -> str:
    """Name what a covariate takes. The categories are saved with the model, so whoever shares it must see them."""
    return f"{covariate.name} ({', '.join(covariate.categories or [covariate.unit or 'a number'])})"


def _of_run(run: Path) -> ModelCard:
    metrics = _completed(run, read_metrics(run))
    top, pooled = headline(metrics), metrics["pooled"]
    scores = [[score_name(key), number(pooled[key]), span(metrics["ci95"][key])] for key in top.scores if key in pooled]
    facts = top.facts | {"Preparation": capitalised(metrics["method"].get("Preparation", "")) * sees_images(metrics)}
    # A run's notes may name its files, folders and sites, so the card only states the gravest finding anew.
    shortcuts = [cue["cue"] for cue in metrics["cues"] if cue["shortcut"]]
    remarks = [
        _GENERATED * metrics["generated"],
        top.verdict,
        f"The audit found a shortcut to the label, which the model may have learned: {joined(shortcuts)}."
        * bool(shortcuts),
        f"{_SCORED} {averaging(metrics)} {_ELSEWHERE}",
    ]
    summary = "{} {} (95% interval {}) on test data.".format(*scores[0])
    return ModelCard(top.title, summary, {k: v for k, v in facts.items() if v}, scores, list(filter(None, remarks)))


def _completed(run: Path, metrics: Metrics) -> Metrics:
    """Add the entries that the metrics.json of an earlier release lacks."""
    known = {"operating_point": None, "patient_ids": metrics["patients"] < metrics["images"]}
    metrics = DESCRIPTION | known | metrics
    if not metrics["training"] and all((run / name).exists() for name in ("splits.csv", "config.yaml")):
        splits, network = read_run_table(run / "splits.csv"), network_in_words(read_config(run))
        metrics["training"] = training_of(splits, metrics["patient_ids"], [], network)
    return metrics


def _markdown(card: ModelCard, thresholds: dict[str, float]) -> str:
    calls = [[name, written(value)] for name, value in thresholds.items()]
    blocks = [
        f"# {_escaped(card.title)}",
        "For research only, not for diagnosis.",
        "\n".join(f"- **{name}:** {_escaped(text)}" for name, text in card.facts.items()),
        "## Scores",
        _table(["On test data", "Score", "95% interval"], card.scores) or card.summary,
        *map(_escaped, card.remarks),
        *["## Thresholds", _table(["Predicted", "From a probability of"], calls)] * bool(calls),
        "## Use",
        "With retinalab installed, and this folder as BUNDLE:",
        "    retinalab predict BUNDLE images/\n    retinalab serve BUNDLE",
        "To score it on labelled images of other patients:",
        "    retinalab evaluate run=BUNDLE data=csv data.root=FOLDER data.labels=TABLE",
        "This folder holds no patient's id, file name, path, image or image signature. Its weights were fitted to "
        "patients' data, so the terms of that data, and the licence of any pretrained weights, still apply.",
    ]
    return "\n\n".join(blocks) + "\n"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = (f"| {' | '.join(map(_escaped, row))} |" for row in [headings, ["---"] * len(headings), *rows])
    return "\n".join(lines) if rows else ""


def _escaped(text: str) -> str:
    """Return users' text so that Markdown shows it as it is. An underscore inside a word means nothing there."""
    return re.sub(r"[\\`*<\[\]|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
