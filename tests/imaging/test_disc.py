import cv2
import numpy as np
import pytest
from skimage import data

from retinalab.imaging.disc import SEARCH_SIDE, locate_disc
from retinalab.imaging.fov import field_of_view

Y, X = np.mgrid[:480, :640]
FIELD = np.hypot(X - 320, Y - 240) < 260


def spot(x, y, radius):
    return np.clip((radius - np.hypot(X - x, Y - y)) / 3 + 0.5, 0, 1)


def eye(x, y, radius, *, disc=0.5, vessels=-0.35, extra=0.0):
    """An RGB eye; `disc`, `vessels` and `extra` are changes of brightness relative to the retina."""
    lines = np.zeros(X.shape, np.uint8)
    steps = np.linspace(0, 300, 30)
    for angle in np.radians([20, 65, 85, 105, 150, 205, 250, 270, 290, 335]):
        path = complex(x, y) + steps * np.exp(1j * (angle + np.sin(angle) * steps / 600))
        points = np.stack([path.real, path.imag], axis=1).astype(np.int32)
        cv2.polylines(lines, [points], False, 255, max(2, radius // 10), cv2.LINE_AA)
    light = (1 + disc * spot(x, y, radius) + extra) * (1 + vessels * lines / 255)
    image = light[..., None] * (150, 80, 30) + np.random.default_rng(0).normal(0, 1.5, (*X.shape, 3))
    return (image * FIELD[..., None]).clip(0, 255).astype(np.uint8)


def miss(disc, x, y):
    return np.hypot(disc.x - x, disc.y - y)


@pytest.mark.parametrize("truth", [(150, 230, 32), (490, 260, 46), (320, 240, 39), (380, 120, 39)])
def test_centre_and_radius_wherever_the_disc_lies(truth):
    x, y, radius = truth
    disc = locate_disc(eye(*truth), FIELD)
    assert miss(disc, x, y) < 3
    assert disc.radius == pytest.approx(radius, rel=0.1)


@pytest.mark.parametrize(
    "extra",
    [spot(400, 260, 40), 2 * spot(330, 230, 15), np.clip(np.hypot(X - 290, Y - 240) - 240, 0, 40) / 30],
    ids=["exudate", "flash", "rim"],
)
def test_brighter_things_do_not_distract(extra):
    assert miss(locate_disc(eye(170, 230, 39, extra=extra), FIELD), 170, 230) < 4


@pytest.mark.parametrize("disc", [0.5, -0.6], ids=["red-free", "autofluorescence"])
def test_grey_disc_may_be_bright_or_dark(disc):
    assert miss(locate_disc(eye(450, 230, 39, disc=disc)[..., 1], FIELD), 450, 230) < 4


@pytest.mark.parametrize("channels", [1, [1, 1, 1]], ids=["grey", "grey-as-rgb"])
@pytest.mark.parametrize("sign", [-1, 1], ids=["autofluorescence", "angiogram"])
def test_grey_widefield_follows_vessels_past_atrophy_and_flecks(sign, channels):
    flecks = sum(spot(x, y, 2) for x, y in np.random.default_rng(1).normal((270, 240), 40, (60, 2)))
    extra = flecks - 0.8 * spot(280, 240, 13) + spot(230, 300, 11)
    image = eye(370, 235, 11, disc=0.6 * sign, vessels=0.35 * sign, extra=extra)[..., channels]
    assert miss(locate_disc(image, FIELD, widefield=True), 370, 235) < 4


def test_colour_widefield_ignores_lashes_that_meet_at_the_margin():
    image = eye(280, 235, 11)
    for x in range(200, 460, 20):
        cv2.line(image, (320, 460), (x, 380), (10, 10, 0), 3)
    disc = locate_disc(image, FIELD, widefield=True)
    assert miss(disc, 280, 235) < 3
    assert disc.radius == pytest.approx(11, rel=0.2)


@pytest.mark.parametrize("side", [SEARCH_SIDE, 777, 1411])
@pytest.mark.parametrize("mirror", [False, True])
def test_real_photograph_at_any_scale_and_mirrored(side, mirror):
    image = cv2.resize(data.retina(), (side, side), interpolation=cv2.INTER_AREA)
    image = image[:, ::-1] if mirror else image
    disc = locate_disc(image, field_of_view(image))
    x, y = 0.16, 0.455  # in image widths; the radius is about 0.07
    assert miss(disc, (1 - x if mirror else x) * side, y * side) < 0.025 * side


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (2, 700, 3), (300, 400), (300, 400, 3)])
@pytest.mark.parametrize("inside", [False, True])
def test_blank_images_give_the_centre(shape, inside):
    disc = locate_disc(np.zeros(shape, np.uint8), np.full(shape[:2], inside))
    assert (disc.x, disc.y) == ((shape[1] - 1) / 2, (shape[0] - 1) / 2)
    assert disc.radius > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("widefield", [False, True])
def test_noise_and_ramps_give_a_point_in_the_frame(widefield):
    rng = np.random.default_rng(0)
    for height, width in rng.integers(1, 200, (8, 2)):
        for image in (rng.integers(0, 256, (height, width, 3)), X[:height, :width]):
            image = image.astype(np.uint8)
            disc = locate_disc(image, field_of_view(image), widefield=widefield)
            assert 0 <= disc.x < width
            assert 0 <= disc.y < height
            assert disc.radius > 0
