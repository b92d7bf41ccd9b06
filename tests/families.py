"""The settings of a tiny run for each kind of model."""

from pathlib import Path

import yaml

from retinalab.datasets.synthetic.cohort import FundusCohort, OctCohort
from retinalab.datasets.synthetic.widefield_cohort import WidefieldCohort

WIDEFIELD = ("data=demo_widefield", "data.patients=20", "data.size=256", "data.widefield.crop=128", "model=logreg")
TINY_VIT = ("features.network.name=test_vit", "features.network.pretrained=false")
UNET = ("model=unet", "model.network.encoder.pretrained=false", "model.patch=32", "model.patches=8")
_SMALL_SVM = ("disc_epochs=2", "variants=0", "folds=2", "search_samples=300", "max_samples=600")
SVM = ("model=exudate_svm", "transforms.size=128", *(f"model.detector.{each}" for each in _SMALL_SVM))
FAMILIES = {
    "lightcnn": ("model=lightcnn",),
    "vit": ("model=retfound_standin",),
    "probe": ("model=probe", *TINY_VIT),
    "layers": (
        "model=ordinal",
        "data.task=any",
        "features.parts.dinov2={network:{name:test_vit,pretrained:false},layers:[0,1],tiles:2}",
        "+features.parts.cnn={network:{name:test_convnext,pretrained:false},layers:[1],grid:2}",
    ),
    "elm": ("model=elm", "search=none", "features.scales=[2]", "features.angles=8"),
    "forest": ("model=random_forest", "model.head.trees=10"),
    "pairs": WIDEFIELD,
}


def raw_folder(run):
    """The generated images that a run was trained on."""
    data = yaml.safe_load((run / "config.yaml").read_text())["data"]
    cohort = {"Demo": FundusCohort, "DemoOct": OctCohort, "WidefieldDemo": WidefieldCohort}
    return cohort[data["_target_"].rpartition(".")[2]](data["patients"], data["size"], data["seed"]).write(
        Path(data["root"])
    )
