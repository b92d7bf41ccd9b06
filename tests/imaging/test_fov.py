import cv2
import numpy as np
import pytest
from skimage import data

from retinalab.imaging.fov import field_of_view

Y, X = np.mgrid[:400, :600]


def ellipse(x=300, y=200, width=180, height=180):
    return np.hypot((X - x) / width, (Y - y) / height) <= 1


def photograph(field, surround=0, light=1.0, seed=0):
    retina = np.broadcast_to(light, field.shape)[..., None] * (170, 80, 30)
    image = cv2.GaussianBlur(np.where(field[..., None], retina, surround), (0, 0), 0.8)
    return (image + np.random.default_rng(seed).normal(0, 1, image.shape)).clip(0, 255).astype(np.uint8)


def error(mask, truth):
    """The distance from the true outline of the farthest wrong pixel."""
    depth = sum(cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, 5) for side in (truth, ~truth))
    return depth[mask != truth].max(initial=0)


def box(image):
    x, y, width, height = cv2.boundingRect(field_of_view(image).astype(np.uint8))
    return np.array([x, y, x + width, y + height]) / (image.shape[1::-1] * 2)


@pytest.mark.parametrize("surround", [0, 22, 128, 255])
@pytest.mark.parametrize("seed", range(4))
def test_outline_is_exact_on_any_surround(surround, seed):
    rng = np.random.default_rng(seed)
    truth = ellipse(*rng.uniform((270, 180, 150, 150), (330, 220, 260, 260)))
    mask = field_of_view(photograph(truth, surround, seed=seed))
    assert mask.dtype == bool
    assert error(mask, truth) <= 1.5


def test_outline_continues_through_a_side_that_fades_to_black():
    image = photograph(ellipse(), light=np.clip((X - 150) / 200, 0, 1))
    assert error(field_of_view(image), ellipse()) <= 2


def test_glare_round_the_field_is_left_out():
    image = photograph(ellipse())
    image[ellipse(width=195, height=195) & ~ellipse()] += 16
    assert error(field_of_view(image), ellipse()) <= 2


def test_black_bars_cut_the_circle():
    truth = ellipse(width=200, height=200) & (abs(Y - 200) < 170)
    assert error(field_of_view(photograph(truth)), truth) <= 2


def test_notch_and_text_are_left_out():
    image = photograph(ellipse() | ellipse(470, 130, 14, 14))
    for origin in [(0, 18), (40, 330), (470, 390)]:
        cv2.putText(image, "OD 45 deg", origin, cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    assert error(field_of_view(image), ellipse()) <= 2


def test_widefield_frame_keeps_its_shape_and_its_lashes():
    corners = np.array([(150, 20), (500, 30), (580, 300), (520, 380), (40, 370), (30, 200)])
    truth = cv2.fillConvexPoly(np.zeros(X.shape, np.uint8), corners, 1).astype(bool)
    image = photograph(truth)
    for x in range(120, 480, 40):
        cv2.line(image, (x, 399), (x + 20, 290), (0, 0, 0), 5)
    mask = field_of_view(image)
    assert mask[290:365, 120:480].all()
    assert (mask != truth).mean() < 0.01


def test_dark_patches_of_autofluorescence_stay_in():
    image = photograph(ellipse())[..., 1]
    image[ellipse(width=90, height=70) | (abs(X - 320) < 15)] = 0
    assert error(field_of_view(image), ellipse()) <= 2


@pytest.mark.parametrize("grey", [False, True])
def test_crops_without_a_border_are_all_field(grey):
    retina = data.retina()[..., 1] if grey else data.retina()
    for x, y in np.random.default_rng(0).integers(250, 850, (40, 2)):
        assert field_of_view(retina[y : y + 300, x : x + 300]).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (3, 500, 3), (16, 900), (200, 300, 3)])
@pytest.mark.parametrize("level", [0, 90, 255])
def test_blank_and_tiny_images_are_all_field(shape, level):
    mask = field_of_view(np.full(shape, level, np.uint8))
    assert mask.shape == shape[:2]
    assert mask.all()


def test_box_survives_jpeg_scaling_and_mirroring():
    image = np.pad(data.retina(), ((40, 90), (200, 120), (0, 0)))
    expected = box(image)
    assert expected[2] - expected[0] == pytest.approx(0.81, abs=0.01)
    jpeg = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], cv2.IMREAD_COLOR)
    assert box(jpeg) == pytest.approx(expected, abs=0.003)
    for scale in (0.25, 0.37, 0.6):
        scaled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        assert box(scaled) == pytest.approx(expected, abs=0.003)
    assert error(field_of_view(image[:, ::-1])[:, ::-1], field_of_view(image)) <= 2


def test_a_black_ring_inside_a_white_surround_is_left_out():
    y, x = np.mgrid[:300, :400]
    radius = np.hypot(x - 200, y - 150)[..., None]
    image = np.select([radius < 115, radius < 140], [(170, 90, 30), 0], 255).astype(np.uint8)
    assert (field_of_view(image) != (radius[..., 0] < 115)).mean() < 0.01
