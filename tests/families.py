"""The settings of a tiny run for each kind of model."""

from pathlib import Path

import yaml
from PIL import Image

from inference.made import read

WIDEFIELD = ("data=demo_widefield", "data.patients=20", "data.size=256", "data.widefield.crop=128", "model=logreg")
TINY_VIT = ("features.network.name=test_vit", "features.network.pretrained=false")
UNET = ("model=unet", "model.network.encoder.pretrained=false", "model.patch=32", "model.patches=8")
SVM = ("model=exudate_svm", "transforms.size=128")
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
    data = yaml.safe_load((run / "config.yaml").read_text())["data"]
    sizes = {path.parent: Image.open(path).height for path in Path(data["root"]).glob("*/p0000_left*.jpg")}
    name = read(run / "predictions.csv").image.iloc[0]
    folders = [folder for folder, size in sizes.items() if size == data["size"] and (folder / name).exists()]
    return next(folder for folder in folders if len(list(folder.glob("p*_left*.jpg"))) >= data["patients"])
