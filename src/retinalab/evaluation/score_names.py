"""The names under which scores are shown, in the order in which tables list them."""

SCORE_NAMES = {
    "dice": "Dice",
    "auroc": "AUROC",
    "aupr": "AUPR",
    "recall": "Sensitivity (recall)",
    "specificity": "Specificity",
    "precision": "PPV (precision)",
    "npv": "NPV",
    "lr_positive": "LR+",
    "lr_negative": "LR-",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "iou": "IoU",
    "f1_macro": "F1, macro",
    "f1_weighted": "F1, weighted",
    "kappa": "Kappa",
    "qwk": "Kappa, quadratic",
    "mcc": "MCC",
    "brier": "Brier score",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "bias": "Bias",
    "loa_lower": "Lower limit of agreement",
    "loa_upper": "Upper limit of agreement",
    "vcdr_mae": "vCDR error",
}
SHORT_NAMES = {key: name.partition(" (")[0] for key, name in SCORE_NAMES.items()}
UNBOUNDED = ("mae", "rmse", "r2", "bias", "loa_lower", "loa_upper", "vcdr_mae")  # the others are at most 1 in size


def score_name(key: str) -> str:
    """Return the short name of a score, which may be that of one label or structure, as `auroc/DR` is."""
    metric, _, part = key.partition("/")
    return SHORT_NAMES[metric] + f" of {part}" * bool(part)
