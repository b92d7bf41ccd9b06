import cv2
import numpy as np
import pytest
from skimage import data

from inference.made import fundus, saved
from retinalab.datasets.synthetic.widefield import draw_widefield
from retinalab.imaging.capture import Photograph
from retinalab.imaging.retina_check import why_no_retina


def eye():
    return fundus(size=400).image


def disc_crop():
    x, y, radius = map(round, fundus(size=400).disc)
    return eye()[y - 2 * radius : y + 2 * radius, x - 2 * radius : x + 2 * radius]


def cataract():
    return (cv2.GaussianBlur(eye(), (0, 0), 25) * 0.4 + 90).astype(np.uint8) * fundus(size=400).masks["fov"][..., None]


def printed(paper, ink, shape=(900, 640)):
    page = np.full((*shape, 3), paper, np.uint8)
    for y in range(80, shape[0] - 60, 22):
        cv2.putText(page, f"{y} Visual acuity was 6/9 in both eyes, and pressure normal", (50, y), 0, 0.55, ink)
    return page


def noise(spread, colour):
    return np.random.default_rng(0).normal(colour, spread, (300, 400, 3)).clip(0, 255).astype(np.uint8)


def orange(picture):
    return (picture.mean(axis=2, keepdims=True) * [1, 0.5, 0.2]).astype(np.uint8)


RETINAS = {
    "photograph": eye,
    "small": lambda: fundus(size=96).image,
    "dark": lambda: eye() // 6,
    "grey": lambda: eye()[..., 1],
    "cataract": cataract,
    "white surround": lambda: np.where(fundus(size=400).masks["fov"][..., None], cataract(), np.uint8(255)),
    "disc crop": disc_crop,
    "widefield": lambda: draw_widefield(0, "left", size=400).colour,
    "autofluorescence": lambda: draw_widefield(3, "left", disease="stargardt", size=400).faf,
}
OTHERS = {
    "black": lambda: noise(0, 0),
    "lens cap": lambda: noise(2, 6),
    "orange wall": lambda: noise(8, (200, 100, 40)),
    "noise": lambda: noise(80, 128),
    "orange noise": lambda: orange(noise(90, 150)),
    "sunset": lambda: (noise(3, (250, 130, 50)) * np.linspace(0.4, 1, 300)[:, None, None]).astype(np.uint8),
    "letter": lambda: printed(255, (0, 0, 0)),
    "yellowed letter": lambda: printed((235, 200, 150), (60, 40, 20)),
    "terminal": lambda: printed(15, (230, 230, 230), (500, 900)),
    "thumbnail": lambda: eye()[::20, ::20],
    "scan": data.page,
    "portrait": data.astronaut,
    "ginger cat": data.chelsea,
    "coffee": data.coffee,
    "orange portrait": lambda: orange(data.astronaut()),
    "orange moon": lambda: orange(data.moon()[..., None]),
    "orange handwriting": lambda: orange(data.text()[..., None]),
    "rocket": data.rocket,
    "grey photograph": data.camera,
    "night sky": data.hubble_deep_field,
}


@pytest.mark.parametrize("name", RETINAS)
def test_retinas_pass(tmp_path, name):
    assert why_no_retina(Photograph(saved(tmp_path / "a.jpg", RETINAS[name]()))) is None


@pytest.mark.parametrize("name", OTHERS)
def test_other_pictures_are_marked(tmp_path, name):
    assert why_no_retina(Photograph(saved(tmp_path / "a.jpg", OTHERS[name]())))


@pytest.mark.parametrize("shape", [(32, 32), (33, 4000), (4000, 33)])
def test_any_shape_gets_an_answer(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    assert why_no_retina(Photograph(saved(tmp_path / "a.png", pixels)))
