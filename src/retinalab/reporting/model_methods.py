"""How a run prepared its images and fitted its model, in sentences made from its config.yaml."""

import re
from collections.abc import Iterator
from typing import Any

from retinalab.evaluation.score_names import SHORT_NAMES
from retinalab.reporting.search_table import plan_of
from retinalab.reporting.wording import NO_IMAGE, Metrics, counted, joined, main_metric, sees_images, unit_of

Config = dict[str, Any]

_NAMES = {
    "CrossEntropyLoss": "cross-entropy",
    "FocalLoss": "the focal loss",
    "DiceCrossEntropyLoss": "the sum of cross-entropy and the Dice loss",
    "NoImage": NO_IMAGE,
    "ImageDiceCrossEntropyLoss": "the sum of cross-entropy and each image's Dice loss",
    "Pixels": "the pixel values",
    "Curvelets": "the magnitudes of curvelet coefficients",
    "LogisticHead": "L2-regularised logistic regression",
    "OrdinalHead": "logistic regression combined with ridge regression on the grade",
    "SvmHead": "a support vector machine with an RBF kernel",
    "KnnHead": "a vote of the nearest neighbours",
    "ForestHead": "a random forest",
    "BoostingHead": "gradient-boosted trees",
    "MlpHead": "a perceptron with one hidden layer",
    "ElmHead": "an extreme learning machine",
    "RandomSearch": "random search",
    "MothFlame": "moth-flame optimisation",
    "Pelican": "the pelican optimisation algorithm",
    "ModifiedPelican": "a modified pelican optimisation algorithm",
}
_REGRESSORS = {
    "LogisticHead": "ridge regression",
    "OrdinalHead": "ridge regression",
    "SvmHead": "support vector regression with an RBF kernel",
    "KnnHead": "the mean of the nearest neighbours",
}
_USUAL_LOSSES = {
    "multilabel": "binary cross-entropy over the known labels",
    "number": "the Huber loss on the standardised number",
}
_CALIBRATIONS = {
    "classes": "Probabilities were calibrated on the validation predictions, by a temperature and a bias for each "
    "class.",
    "multilabel": "Each label's probability was calibrated on the validation predictions, by a temperature and a bias.",
    "number": "Predictions were calibrated on the validation predictions, by a slope and an intercept that were "
    "fitted by absolute error.",
}
_MONITORS = SHORT_NAMES | {"f1_macro": "macro F1"}
_AUGMENTATIONS = {
    "rotation": "rotations of up to {:g} degrees",
    "scale": "scaling by up to {:.0%}",
    "shift": "shifts of up to {:.0%}",
    "flip_horizontal": "horizontal flips",
    "flip_vertical": "vertical flips",
    "brightness": "changes of brightness",
    "contrast": "changes of contrast",
    "gamma": "changes of gamma",
    "jitter": "colour jitter",
    "camera": "imitations of other cameras",
    "cupping": "warps that change the cup's size",
    "shift_crop": "crops shifted by up to {} px",
}


def network_in_words(config: Config) -> str:
    """Return a model's network or fixed features with the origin of their weights, or an empty text."""
    model = config.get("model", {})
    if "features" in model:
        return f"features: {_features(model['features'])}"
    if "network" not in model:
        return ""
    return _network(model["network"], "starting from the weights of an earlier run" if model.get("init") else "")


def preparation(metrics: Metrics) -> str:
    """Return a sentence on how the images were prepared."""
    steps = re.sub(r"\ba decomposition", "an empirical mode decomposition", metrics["method"]["Preparation"])
    return f"Every image was prepared in the same way: {steps}."


def fitting(config: Config, metrics: Metrics) -> Iterator[str]:
    """Yield the sentences on the model, and on how it was fitted and calibrated."""
    model = config["model"]
    if plan := plan_of(metrics):
        yield from _search(plan, metrics)
    elif "head" in model:
        yield from _head(model, metrics)
    elif "network" in model and "lr" in model:
        yield from _fine_tuning(config, metrics)
    elif "detector" in model:
        yield (
            "After the optic disc and the vessels had been removed, candidate pixels were found by fuzzy c-means and "
            "classified by a support vector machine with an RBF kernel. Its C, gamma and threshold were chosen by "
            f"{model['detector']['folds']}-fold cross-validation over the training patients."
        )
    else:
        yield f"The model was {metrics['model']}."
    yield from _joining(model, metrics)
    if metrics["target"] not in _CALIBRATIONS:
        if "threshold" in metrics["folds"][0].get("details", {}):
            yield "The pixel threshold was the one with the best F1 on the validation images."
    elif model.get("calibrate"):
        yield _calibration(metrics)


def _search(plan: str, metrics: Metrics) -> Iterator[str]:
    yield plan
    if "tried" in metrics["folds"][0]["details"]:
        yield (
            "Frozen networks described several views of each image by the mean and standard deviation of their inner "
            "layers. Within each fold, ridge regressions on these were stacked on leave-one-patient-out predictions."
        )


def _joining(model: Config, metrics: Metrics) -> Iterator[str]:
    """Yield the sentences on how a patient's images and the covariates were joined."""
    if unit_of(metrics) == "patient" and sees_images(metrics):
        what = "network's outputs" if "lr" in model else "features"
        yield f"The {what} were averaged over each patient's images, to give one prediction for each patient."
    if metrics["covariates"]:
        yield "Covariates were standardised within each fold, and an unknown value was replaced by the training mean."
    if metrics["covariates"] and sees_images(metrics):
        yield (
            "They were put beside the image's features."
            if "head" in model
            else "The image's prediction and a linear model of the covariates were stacked on the validation data."
        )


def _calibration(metrics: Metrics) -> str:
    what = "predictions" if "quantity" in metrics else "probabilities"
    if not any(note.startswith(f"{what.capitalize()} are not calibrated") for note in metrics["notes"]):
        return _CALIBRATIONS[metrics["target"]]
    failed = f"{what} were not calibrated, as there were too few validation images."
    return failed.capitalize() if len(metrics["folds"]) == 1 else f"In at least one fold, {failed}"


def _fine_tuning(config: Config, metrics: Metrics) -> Iterator[str]:
    model, trainer, data = config["model"], config["trainer"], config["data"]
    yield f"The network was {network_in_words(config)}."
    if model["network"].get("zoom"):
        yield "It found the disc in a first pass, and segmented a centred view of fixed scale in a second."
    if (blocks := model.get("train_blocks")) is not None:
        last = f"and its last {counted(blocks, 'block')} were" if blocks else "was"
        yield f"Only its head {last} trained."
    # Format 1 has no choice of loss or optimiser.
    usual = "DiceCrossEntropyLoss" if "patch" in model else "CrossEntropyLoss"
    loss, optimiser = _named(model.get("loss") or {"_target_": usual}), _named(model.get("optimizer"), "AdamW")
    loss = _USUAL_LOSSES.get(metrics["target"], _NAMES[usual]) if loss == "usual_loss" else loss
    is_number = "quantity" in metrics
    rates = [f"learning rate {model['lr']:g}", f"weight decay {model['weight_decay']:g}"]
    rates += [f"warm-up over {model['warmup']:.0%} of the steps"] * bool(model.get("warmup"))
    rates += ["cosine decay"] * (model.get("schedule") == "cosine")
    rates += [f"layer-wise decay {model.get('layer_decay')}"] * (model.get("layer_decay", 1) != 1)
    batches = f"in batches of {data['batch_size']}" + f" patches of {model.get('patch')} px" * ("patch" in model)
    batches += " on each device" * (trainer.get("devices", 1) != 1 or trainer.get("num_nodes", 1) != 1)
    if (together := trainer.get("accumulate_grad_batches", 1)) != 1:
        batches += f" (with gradients accumulated over {together})"
    yield f"It was trained {_length(metrics)}{batches}, with {loss} and {optimiser} ({', '.join(rates)})."
    extras = {
        "class weights": model.get("class_weights") and not is_number,
        f"label smoothing of {model.get('label_smoothing')}": model.get("label_smoothing") and not is_number,
        f"MixUp (alpha {model.get('mixup')})": model.get("mixup"),
        "class-balanced sampling": data.get("balanced_sampler") and "patch" not in model,
        f"{data.get('blended_pairs')} blended pairs for each class": data.get("blended_pairs") and "patch" not in model,
    }
    if used := [name for name, is_used in extras.items() if is_used]:
        yield f"Training also used {joined(used)}."
    yield _augmentation(config)
    if monitor := model.get("monitor") or (model.get("patience") and "loss"):
        monitor = main_metric(metrics) if monitor == "auto" else monitor
        stop = (
            f", and training stopped after {model['patience']} epochs without a better one" if model["patience"] else ""
        )
        yield f"The epoch with the best validation {_MONITORS.get(monitor, monitor)} was kept{stop}."
    else:
        yield "The last epoch was kept."


def _length(metrics: Metrics) -> str:
    """Return how many epochs were run, which callbacks and limits may make fewer than were asked for."""
    if not (epochs := (metrics["training"] or {}).get("epochs")):
        return ""
    return f"for {f'{min(epochs)} to ' * (min(epochs) != max(epochs))}{counted(max(epochs), 'epoch')} "


def _augmentation(config: Config) -> str:
    augment = config["augment"]
    is_band = config["imf"].get("band") not in (None, "none")
    idle = ("brightness", "gamma", "jitter", "camera") if is_band else ()  # a band has no brightness
    kinds = [text.format(augment[key]) for key, text in _AUGMENTATIONS.items() if augment.get(key) and key not in idle]
    kinds = kinds if augment.get("probability") else []
    extra = augment.get("extra") or []
    kinds += [_named(step) for step in (extra.values() if isinstance(extra, dict) else extra)]
    return f"Training images were augmented by random {joined(kinds)}." if kinds else "Images were not augmented."


def _head(model: Config, metrics: Metrics) -> Iterator[str]:
    yield f"The features were {_features(model['features'])}."
    is_number = "quantity" in metrics
    reduction, head = model["reduction"], model["head"]
    steps = ["standardised"] * reduction["standardise"]
    if components := reduction["components"]:
        share = f"the principal components that hold {components:.0%} of the variance"
        steps.append(
            f"reduced to {share}" if components < 1 else f"reduced to at most {components} principal components"
        )
    if reduction["lda_features"]:
        steps.append(f"projected by linear discriminant analysis to at most {reduction['lda_features']} dimensions")
    plain = {key: value for key, value in head.items() if not key.startswith("_") and value is not None}
    grids = {key: values for key, values in plain.items() if isinstance(values, list) and values}
    fixed = [f"{key} {value}" for key, value in plain.items() if key != "balanced" and isinstance(value, int | float)]
    fixed += ["classes weighted equally"] * (head.get("balanced") is True and not is_number)
    classified = f"classified by {_named(head)}"
    if is_number:
        classified = f"mapped to the number by {_REGRESSORS.get(head['_target_'].rpartition('.')[2], _named(head))}"
    classified += f" ({', '.join(fixed)})" * bool(fixed) + ", one for each label" * ("labels" in metrics)
    yield f"They were {joined([*steps, classified])}, with every step fitted to the training patients alone."
    if isinstance(search := head.get("search"), dict) and "_target_" in search:
        yield f"Its hidden layer was tuned by {_named(search)} on held-out training patients."
    if grids:
        choices = joined([f"{key} ({', '.join(map(str, values))})" for key, values in grids.items()])
        yield (
            f"The value{'s' * (len(grids) > 1)} of {choices} {'were' if len(grids) > 1 else 'was'} chosen by "
            f"{SHORT_NAMES[main_metric(metrics)]} on the validation predictions, with near ties going to the first."
        )


def _features(features: Config) -> str:
    if "parts" in features:
        networks = joined([_network(part["network"]) for part in features["parts"].values()])
        return f"statistics of the inner layers of {networks}, frozen"
    return f"the output of {_network(features['network'])}, frozen" if "network" in features else _named(features)


def _network(network: Config, start: str = "") -> str:
    """Name a network, and where its weights come from unless `start` says so. No file is named."""
    kind, weights = _named(network), str(network.get("weights") or "")
    if widths := network.get("plain"):
        return f"a small U-Net of widths {', '.join(map(str, widths))} ({start or 'random initial weights'})"
    if "encoder" in network:
        return f"a U-Net with the encoder {_network(network['encoder'], start)}"
    if kind == "Retfound":
        release = weights if re.fullmatch(r"RETFound\w*", weights) else "weights from a local file"
        return f"RETFound ({start or release})"
    if kind == "LightCnn":
        name = "a LightCNN" if network["activation"] == "mfm" else f"a CNN with {network['activation']} activations"
        return f"{name} of widths {', '.join(map(str, network['widths']))} ({start or 'random initial weights'})"
    if kind in ("Timm", "") and "name" in network:
        given = "weights from a local file" if weights else "pretrained"
        return f"{network['name']} ({start or (given if network.get('pretrained', True) else 'random weights')})"
    name = network.get("_args_", [kind])[0]
    return f"{name} ({start or 'defined by the user'})"


def _named(part: Any, default: str = "") -> str:
    """Return what a part of the config builds, in words if it is ours and otherwise by the name of its class."""
    name = str(part.get("_target_", default)).rpartition(".")[2] if isinstance(part, dict) else default
    return _NAMES.get(name, name)
