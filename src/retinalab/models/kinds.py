"""The names that saved models use for their parts. A class may move or be renamed; its kind may not."""

from typing import Any

from retinalab import registry
from retinalab.errors import InputError
from retinalab.models.branches import Branches
from retinalab.models.covariates import ScaleCovariates
from retinalab.models.exudates.detector import ExudateSvm
from retinalab.models.features.fixed import Backbone, Curvelets, NoImage, Pixels
from retinalab.models.features.layers import LayerStatistics
from retinalab.models.features.view_statistics import ViewStatistics
from retinalab.models.fitted import Affine, Decision
from retinalab.models.heads.elm import Elm
from retinalab.models.heads.estimator_step import Estimator
from retinalab.models.heads.reduction import Standardise
from retinalab.models.heads.sklearn_layers import Neighbours, RbfKernel, Relu, SmoothedLog, Trees
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.lightcnn import LightCnn
from retinalab.models.networks.registered import RegisteredNetwork
from retinalab.models.networks.unet import Unet

_BUILT_IN: dict[str, type] = {
    "lightcnn": LightCnn,
    "timm": Timm,
    "unet": Unet,
    "exudate_svm": ExudateSvm,
    "registered": RegisteredNetwork,
    "no_image": NoImage,
    "pixels": Pixels,
    "curvelets": Curvelets,
    "backbone": Backbone,
    "layer_statistics": LayerStatistics,
    "views": ViewStatistics,
    "affine": Affine,
    "standardise": Standardise,
    "covariates": ScaleCovariates,
    "branches": Branches,
    "relu": Relu,
    "smoothed_log": SmoothedLog,
    "rbf_kernel": RbfKernel,
    "neighbours": Neighbours,
    "trees": Trees,
    "elm": Elm,
    "estimator": Estimator,
    "decision": Decision,
}
_KINDS = {cls: kind for kind, cls in _BUILT_IN.items()}
_OWN = "plugin:"  # keeps users' names apart from ours, also from those of later releases


def is_built_in(part: object) -> bool:
    """Return whether an architecture or a fitted step is wholly our own code, which is known to save and load."""
    return type(part) in _KINDS and not isinstance(part, RegisteredNetwork | Estimator)


def kind_of(part: object) -> str:
    """Return the kind of an architecture or a fitted step, or refuse one that is not registered."""
    return _KINDS.get(type(part)) or _OWN + registry.name_of(type(part))


def class_of(kind: str) -> Any:
    """Return the class that a saved model means by a kind."""
    if not kind.startswith(_OWN):
        return _BUILT_IN[kind]
    if (plugin := registry.lookup(kind.removeprefix(_OWN))).role not in ("architecture", "step"):
        raise InputError(f"The saved model has a part '{kind}', but that name is now registered as a {plugin.role}.")
    return plugin.value
