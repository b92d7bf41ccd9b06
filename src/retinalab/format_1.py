"""Migrations from format 1. Each takes a file's content as it was written, and returns it in today's form."""

from typing import Any

# The classes that settings name, where their names have changed since.
_RENAMED = {
    "Classifier": "FineTuneClassifier",
    "Segmenter": "FineTuneSegmenter",
    "ExudateTask": "ExudateMethod",
    "Trainers": "TrainerFactory",
    "Tracker": "CsvTracker",
    "Wandb": "WandbTracker",
}
_RETFOUND_THEN: dict[str, dict[str, Any]] = {
    "model": {"model.network.antialias": True},
    "features": {"features.network.antialias": True, "features.pooling": "class_and_mean"},
}


def model_description(description: dict[str, Any]) -> dict[str, Any]:
    """Migrate a model.json."""
    network = description["network"] | {"frozen": description["network"]["outputs"] == 0}
    target = "masks" if "decision" in description["steps"] else "classes"
    return description | {"target": target, "network": network, "training_images": {}}


def metrics(content: dict[str, Any]) -> dict[str, Any]:
    """Migrate a metrics.json."""
    # The warning that few patients make the intervals too narrow holds only for that format's own intervals.
    texts = [note.partition(" They include: ")[0] for note in content.get("notes", ())]
    notes = [{"kind": "scores" if text.startswith("With only") else "data", "text": text} for text in texts]
    return content | {"target": "classes" if content.get("classes") else "masks", "notes_without_ids": notes}


def implied_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that a config.yaml lacks and whose defaults have changed since, under dotted names."""
    implied: dict[str, Any] = {}
    for group, settings in _RETFOUND_THEN.items():
        if config.get(group, {}).get("network", {}).get("_target_") == "retinalab.models.retfound.Retfound":
            implied |= settings
    return implied


def class_name(name: str) -> str:
    """Migrate the last part of a `_target_` in a config.yaml."""
    return _RENAMED.get(name, name)
