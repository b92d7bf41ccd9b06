"""Bundles: a run's models in a folder that holds nothing of its patients.

No file of the run is copied. The models are loaded, checked against what is known to be safe, and saved anew.
"""

import io
import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any

from torch import nn

from retinalab.errors import InputError
from retinalab.files import write_json, write_text
from retinalab.inference.decisions import decision_rule
from retinalab.inference.ensemble import BUNDLE, Ensemble
from retinalab.inference.saved import FORMAT, load_threshold, save_model, save_threshold
from retinalab.inference.threshold import threshold_for
from retinalab.models.features.fixed import Pixels
from retinalab.models.fitted import Affine, Fitted
from retinalab.models.heads.estimator_step import Estimator
from retinalab.models.kinds import kind_of
from retinalab.models.network import Model
from retinalab.run_files import read_metrics, read_record, read_run_table

CARD = "MODEL_CARD.md"
SENSITIVITIES = (0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1.0)  # few, since each threshold is one patient's probability

# The steps whose arrays are fitted to all samples together, and hold none of them.
SAFE_STEPS = frozenset(
    {"affine", "standardise", "relu", "smoothed_log", "trees", "elm", "decision", "covariates", "branches"}
)
# The same for the parts of a scikit-learn estimator, by the start of their names.
_SAFE_TYPES = (
    *("builtins.", "collections.", "numpy.", "scipy.", "sklearn._loss.", "sklearn.calibration."),
    *("sklearn.decomposition._pca.", "sklearn.discriminant_analysis.", "sklearn.dummy.", "sklearn.ensemble."),
    *("sklearn.feature_selection.", "sklearn.isotonic.", "sklearn.linear_model.", "sklearn.metrics."),
    *("sklearn.model_selection.", "sklearn.multiclass.", "sklearn.naive_bayes.", "sklearn.neural_network."),
    *("sklearn.pipeline.", "sklearn.preprocessing.", "sklearn.svm._classes.Linear", "sklearn.tree.", "sklearn.utils."),
)
_OWN_FOLDER = re.compile(r"(?<=\bOwn data) \(.*\)", re.S)  # the title of a user's data names their folder
_SHORTEST_ID = 3  # a category such as 1 or F is no id, even if a patient has that one


def write_bundle(run: Path, ensemble: Ensemble, folder: Path, card: dict[str, Any], card_text: str) -> None:
    """Write a run's models, thresholds and model card into a new or empty folder.

    Args:
        run: The run folder.
        ensemble: Its models, or those of them that are wanted.
        folder: Where to write. It is left as it was if anything fails.
        card, card_text: The model card as plain values, and as Markdown.

    Raises:
        InputError: If the folder holds anything, or the model cannot work without something of its patients.
    """
    existed = os.path.lexists(folder)
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --bundle, or move it away.")
    if reason := next(_objections(run, ensemble), None):
        raise InputError(f"{run} cannot be bundled: {reason}")
    record = {"format": FORMAT, "folds": ensemble.folds, "sensitivities": _sensitivities(run, ensemble), "card": card}
    with suppress(InputError):  # an unfinished run has no metrics.json
        origin = origin_of(run)
        record["origin"] = origin | {"data": without_folder(origin["data"])}
    try:
        for number, model in zip(ensemble.folds, ensemble.models, strict=True):
            save_model(folder / f"fold_{number}", model, ensemble.target)
            if threshold := load_threshold(run / f"fold_{number}"):
                save_threshold(folder / f"fold_{number}", threshold)
        write_text(folder / CARD, card_text)
        write_json(folder / BUNDLE, record)  # last, since it marks the bundle as whole
    except BaseException:
        for path in list(folder.glob("*")) if existed else [folder]:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        raise


def without_folder(title: str) -> str:
    """Return a title without the name of the folder that a user's data was in."""
    return _OWN_FOLDER.sub("", title)


def origin_of(path: Path) -> dict[str, Any]:
    """Return the entries of a run's metrics.json that say what was trained on what, or a bundle's copy of them."""
    if not (path / BUNDLE).exists():
        metrics = read_metrics(path)
        return {key: metrics.get(key) for key in ("model", "data", "generated", "training")}
    if not (origin := read_record(path / BUNDLE).get("origin")):
        raise InputError(f"{path} does not say what it was trained on. Make the bundle again, from a finished run.")
    return dict(origin)


def _sensitivities(run: Path, ensemble: Ensemble) -> dict[str, dict[str, Any]]:
    """Return what `--sensitivity` gives with the run, by label and by sensitivity."""
    found: dict[str, dict[str, Any]] = {}
    for label in decision_rule(ensemble).thresholds(0.5):
        with suppress(InputError):  # the run has no answer either
            found[label] = {f"{value:g}": asdict(threshold_for(run, label, value)) for value in SENSITIVITIES}
    return found


def _objections(run: Path, ensemble: Ensemble) -> Iterator[str]:
    """Yield each way in which the saved models would give away a sample, an id or a path."""
    for model in ensemble.models:
        for step in model.steps.modules():
            if part := _unsafe_part(step):
                yield (
                    f"its head ({part}) may keep the features of training images, which would identify them. "
                    "Train a model that keeps only weights, such as model=probe or logreg."
                )
        if _spans_images(run, model, ensemble.target.outputs):
            yield (
                "its principal components of the pixels are mixtures of its few training images. Train with "
                "features=backbone, with fewer model.reduction.components, or with a linear head such as model=logreg."
            )
        for text in filter(_is_path, _texts(asdict(model.network.spec))):
            yield f"its network cannot be built without the path {text}. Give that file as `weights` instead."
    for column in ensemble.form.covariates.columns:
        if column.categories and _ids(run) & {category.casefold() for category in column.categories}:
            yield f"its covariate '{column.name}' holds the ids of patients or images. Train without it."


def _unsafe_part(step: nn.Module) -> str | None:
    """Return the name of a step, or of a part of it, that is not known to be free of training samples."""
    if isinstance(step, Estimator):
        with zipfile.ZipFile(io.BytesIO(step.content.cpu().numpy().tobytes())) as archive:
            types: list[str] = []
            json.loads(archive.read("schema.json"), object_hook=lambda node: types.extend(_type_of(node)))
        return next((name.rpartition(".")[2] for name in types if not name.startswith(_SAFE_TYPES)), None)
    if not isinstance(step, Fitted) or kind_of(step) in SAFE_STEPS or getattr(step, "holds_no_samples", False):
        return None
    return type(step).__name__


def _spans_images(run: Path, model: Model, outputs: int) -> bool:
    """Return whether a head on pixels keeps so many directions that they nearly span its training images."""
    first = next((step for step in model.steps.modules() if isinstance(step, Affine)), None)
    if not first or not isinstance(model.network.spec, Pixels) or (run / BUNDLE).exists():
        return False
    pixels, directions = first.weight.shape
    if not pixels > directions > outputs:
        return False
    learned = read_run_table(run / "splits.csv").query("role != 'test'").groupby(["repeat", "fold"])
    return bool(2 * directions > learned["patient" if model.unit == "patient" else "id"].nunique().min())


def _type_of(node: dict[str, Any]) -> list[str]:
    return [f"{node['__module__']}.{node['__class__']}"] if "__loader__" in node else []


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)


def _is_path(text: str) -> bool:
    return not text.startswith(("hf-hub:", "hf_hub:")) and ("/" in text or "\\" in text or os.path.isfile(text))  # noqa: PTH113


def _ids(run: Path) -> set[str]:
    """Return the ids of a run's patients and images, and the images' file names."""
    if (run / BUNDLE).exists():
        return set()
    splits = read_run_table(run / "splits.csv")
    whole = {*splits.id, *splits.patient}
    ids = {name for text in whole for path in [PurePosixPath(text)] for name in (text, path.name, path.stem)}
    return {name.casefold() for name in ids if len(name) >= _SHORTEST_ID}
