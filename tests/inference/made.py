"""Images and runs made on the spot."""

import json
from functools import cache

import pandas as pd
import torch
from PIL import Image

from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.inference.saved import save_model
from retinalab.models.features.fixed import Backbone, Curvelets, Pixels
from retinalab.models.fitted import Affine
from retinalab.models.network import FrozenNetwork, Model, Network
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.lightcnn import LightCnn
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme

CLASSES = ("healthy", "ill")
RECIPE = Recipe(transforms=Transforms(size=64))
LIGHTCNN = LightCnn(widths=(8, 8, 8))


def vit(pool):
    options = {"depth": 2, "embed_dim": 24, "global_pool": pool}
    return Timm("vit_tiny_patch16_224", pretrained=False, options=options)


NETWORKS = {
    "lightcnn": LIGHTCNN,
    "cnn": LightCnn(widths=(8, 8, 8), activation="relu"),
    "resnet": Timm("test_resnet", pretrained=False, options={"zero_init_last": False}),
    "vit": vit("token"),
    "mean_vit": vit("avg"),
    "probe": Backbone(vit("token")),
    "curvelets": Curvelets(),
    "pixels": Pixels(),
}


@cache
def fundus(seed=0, eye="right", size=160):
    return draw_fundus(seed, eye, grade=2, size=size)


def saved(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(fundus().image if pixels is None else pixels).save(path)
    return path


def random_model(architecture=LIGHTCNN, recipe=RECIPE, seed=0, classes=2):
    """Fixed features are the same for every seed, as they are in every fold."""
    frozen = isinstance(architecture, Backbone | Curvelets | Pixels)
    torch.manual_seed(0 if frozen else seed)
    network = FrozenNetwork(architecture, recipe) if frozen else Network(architecture, recipe, classes).eval()
    if not frozen:
        return Model(network, [])
    torch.manual_seed(seed)
    width = network(torch.zeros(1, recipe.channels, recipe.input_size, recipe.input_size)).shape[1]
    return Model(network, [Affine(weight=torch.randn(width, classes) / width**0.5, bias=torch.zeros(classes))])


def run_of(folder, *models, classes=CLASSES, target=None):
    for number, model in enumerate(models or [random_model()]):
        save_model(folder / f"fold_{number}", model, target or Classes(LabelScheme.of("", *classes)))
    for name in ("metrics.json", "run.json"):
        (folder / name).write_text(json.dumps({}))
    return folder


def read(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])
