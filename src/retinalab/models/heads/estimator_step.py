"""A fitted scikit-learn estimator as a step of a model. It is saved by skops, so without any code or pickle."""

import sys
from importlib import metadata
from typing import Any

import numpy as np
import torch
from torch import Tensor

from retinalab.errors import InputError, listing
from retinalab.models.fitted import Fitted
from retinalab.registry import plugins

_LEAST_PROBABILITY = 1e-6  # no class gets a logit of minus infinity
# The inner parts of scikit-learn's own estimators that skops does not trust by itself.
_PARTS = {
    "sklearn.calibration": ["_CalibratedClassifier", "_SigmoidCalibration", "_TemperatureScaling"],
    "sklearn.ensemble._hist_gradient_boosting.predictor": ["TreePredictor"],
    "sklearn.gaussian_process._gpc": ["_BinaryGaussianProcessClassifierLaplace"],
    "sklearn.gaussian_process.kernels": ["ConstantKernel", "DotProduct", "Matern", "Product", "RBF", "Sum"],
    "sklearn.metrics._dist_metrics": ["EuclideanDistance64", "ManhattanDistance64", "MinkowskiDistance64"],
    "sklearn.model_selection._search": ["GridSearchCV", "RandomizedSearchCV"],
    "sklearn.model_selection._split": ["KFold", "StratifiedKFold"],
    "sklearn.metrics._scorer": ["_PassthroughScorer", "_Scorer"],
    "sklearn.metrics._classification": ["accuracy_score", "balanced_accuracy_score", "f1_score", "log_loss"],
    "sklearn.metrics._regression": ["mean_absolute_error", "mean_squared_error", "r2_score"],
    "sklearn.metrics._ranking": ["average_precision_score", "roc_auc_score"],
    "sklearn.utils._bunch": ["Bunch"],
    "sklearn.feature_selection._mutual_info": ["mutual_info_classif", "mutual_info_regression"],
    "sklearn.neighbors._ball_tree": ["BallTree"],
    "sklearn.neighbors._kd_tree": ["KDTree"],
    "sklearn.neural_network._stochastic_optimizers": ["AdamOptimizer", "SGDOptimizer"],
    "sklearn.tree._tree": ["Tree"],
    "sklearn.feature_selection._univariate_selection": ["chi2", "f_classif", "f_regression"],
    "numpy": ["dtype"],
}


class Estimator(Fitted):
    """A fitted scikit-learn classifier or regressor, from features to logits or a number.

    Attributes:
        content: The bytes of its skops file.
        width: The number of features.
        probe_scores: Its output for a fixed input, by which another version of scikit-learn is checked.
    """

    why_no_gradient = "a scikit-learn estimator has no gradient"
    why_no_export = "a scikit-learn estimator runs outside torch"

    content: Tensor
    width: Tensor
    probe_scores: Tensor

    def __init__(self, **arrays: Any) -> None:
        import skops.io

        super().__init__(**arrays)
        content = self.content.numpy().tobytes()
        needed = skops.io.get_untrusted_types(data=content)
        if unknown := sorted(set(needed) - _trusted_types()):
            raise InputError(
                f"The estimator holds {listing(unknown)}, which a saved model may not name. Register a class of your "
                "own with @retinalab.register, and import it before loading. Leave anything else out."
            )
        self.estimator = skops.io.loads(content, trusted=needed)
        if not np.allclose(
            estimator_scores(self.estimator, probe_rows(int(self.width))), self.probe_scores, rtol=1e-3, atol=1e-3
        ):
            raise InputError(
                f"The estimator does not repeat its saved output with scikit-learn {metadata.version('scikit-learn')}. "
                "It must be deterministic, and may need the version that the run's run.json names."
            )

    def forward(self, x: Tensor) -> Tensor:
        return torch.from_numpy(estimator_scores(self.estimator, x.detach().cpu().numpy())).to(x)


def estimator_scores(estimator: Any, features: np.ndarray) -> np.ndarray:
    """Return a regressor's predictions, or log probabilities, or else decision values, (samples, classes or 1)."""
    if predicts_numbers(estimator):
        return np.asarray(estimator.predict(features)).reshape(len(features), 1)
    if hasattr(estimator, "predict_proba"):
        return np.log(np.maximum(estimator.predict_proba(features), _LEAST_PROBABILITY))
    if hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(features)).reshape(len(features), -1)
    raise InputError(
        f"{type(estimator).__name__} has no predict_proba or decision_function. Choose a classifier or a regressor."
    )


def predicts_numbers(estimator: Any) -> bool:
    """Return whether an estimator is a regressor."""
    from sklearn.base import is_regressor

    return hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)


def probe_rows(width: int) -> np.ndarray:
    """Return a few rows that depend on no random generator and on no patient."""
    return np.abs(np.sin(np.arange(1.0, 4 * width + 1))).reshape(4, width).astype(np.float32)


def _trusted_types() -> set[str]:
    registered = (plugin.value for plugin in plugins().values() if plugin.role == "head")
    classes = [value if isinstance(value, type) else type(value) for value in registered]
    # A class is found again by its module and name, so it must be there under that name.
    ours = {f"{c.__module__}.{c.__name__}" for c in classes if hasattr(sys.modules.get(c.__module__), c.__name__)}
    return ours | {f"{module}.{name}" for module, names in _PARTS.items() for name in names}
