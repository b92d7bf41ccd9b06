import cv2
import numpy as np
import pytest
from PIL import Image

from layouts import picture
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.imaging import near_duplicates as search
from retinalab.imaging.capture import Photograph
from retinalab.imaging.format_1_signature import format_1_copies_among, format_1_signature
from retinalab.imaging.near_duplicates import copies_among, near_duplicates
from retinalab.imaging.signature import SIGNATURE, signature


def fundus(seed, eye="left"):
    return draw_fundus(seed, eye, size=256).image


def disc_crop(seed):
    drawn = draw_fundus(seed, "left", size=512)
    y, x = np.argwhere(drawn.masks["disc"]).mean(axis=0)
    return cv2.resize(cv2.getRectSubPix(drawn.image, (110, 110), (x + 20, y)), (224, 224))


def b_scan(seed, top=70):
    """The layers that every scan has, over a choroid of its own."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:200, :490]
    depth = y - top - 12 * np.cos(x / 160)
    layers = np.interp(
        depth, [-2, 0, 6, 10, 20, 30, 36, 42, 46, 75, 90], [0, 190, 170, 70, 130, 50, 220, 220, 90, 70, 0]
    )
    texture = cv2.resize(random.normal(1, 0.12, (40, 98)), (490, 200), interpolation=cv2.INTER_CUBIC)
    return np.dstack([np.clip(layers * texture, 0, 255).astype(np.uint8)] * 3)


def warped(image, angle=0, zoom=1, shift=0, border=cv2.BORDER_CONSTANT):
    size = image.shape[1::-1]
    affine = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, zoom)
    affine[:, 2] += np.multiply(size, shift)
    return cv2.warpAffine(image, affine, size, borderMode=border)


def squashed(image):
    size = (300, 200) if image.shape[0] == image.shape[1] else (224, 224)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


CHANGES = {
    "resized": lambda image: cv2.resize(image, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA),
    "mirrored": lambda image: image[:, ::-1],
    "flipped": lambda image: image[::-1],
    "quarter turn": np.rot90,
    "turned": lambda image: warped(image, 200),
    "zoomed in": lambda image: warped(image, zoom=1.3),
    "zoomed out": lambda image: warped(image, zoom=0.75),
    "shifted": lambda image: warped(image, shift=0.12),
    "squashed": squashed,
    "turned, then squashed": lambda image: squashed(warped(image, 20)),
    "recoloured": lambda image: (20 + 200 * (image / 255) ** [0.6, 0.8, 1.2]).astype(np.uint8),
    "grey with CLAHE": lambda image: cv2.createCLAHE(3).apply(grey(image)),
    "reflected border": lambda image: warped(image[:, ::-1].copy(), 15, 0.95, 0.05, cv2.BORDER_REFLECT),
}


@pytest.fixture
def described(tmp_path):
    def describe(images, how=signature):
        for n, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / f"{n}.jpg", quality=85)
        return np.array([how(Photograph(tmp_path / f"{n}.jpg")) for n in range(len(images))])

    return describe


@pytest.mark.parametrize("draw", [fundus, disc_crop, b_scan])
def test_each_kind_of_copy_is_joined_to_its_original_alone(described, draw):
    originals = [draw(seed) for seed in range(len(CHANGES))]
    copies = [change(image) for change, image in zip(CHANGES.values(), originals, strict=True)]
    pairs = near_duplicates(described(originals + copies)).tolist()
    assert [name for n, name in enumerate(CHANGES) if [n, n + len(CHANGES)] not in pairs] == []
    assert len(pairs) == len(CHANGES)


def test_a_very_wide_frame_is_unsquashed_by_its_round_field(described):
    wide = cv2.copyMakeBorder(fundus(0), 0, 0, 64, 64, cv2.BORDER_CONSTANT)
    assert len(near_duplicates(described([fundus(0), squashed(warped(wide, 60))]))) == 1


def test_fellow_eyes_are_not_copies(described):
    assert not len(near_duplicates(described([fundus(seed, eye) for seed in range(6) for eye in ("left", "right")])))


@pytest.mark.parametrize("tops", [(70, 70, 70), (20, 70, 110)])
def test_shared_layers_text_and_scale_bars_join_no_scans(described, tops):
    scans = [b_scan(seed, top) for seed, top in enumerate(tops * 2)]
    for scan in scans:
        cv2.putText(scan, "Clinic 200 um OD ART(9) Q:31", (8, 190), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2)
        cv2.rectangle(scan, (450, 150), (480, 190), (255,) * 3, 2)
    assert not len(near_duplicates(described(scans)))


def test_a_shared_caption_joins_no_scans_that_lie_apart(described):
    scans = [np.vstack([b_scan(seed, top), np.zeros((56, 490, 3), np.uint8)]) for seed, top in enumerate((10, 110))]
    for scan in scans:
        for y, line in ((220, "Clinic 200 um OD ART(9) Q:31 HS"), (248, "Macula 30 deg, 25 B-scans, EDI off")):
            cv2.putText(scan, line, (8, y), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2)
    assert not len(near_duplicates(described(scans)))


def test_a_camera_s_dust_joins_no_featureless_eyes_but_their_copies_are_found(described):
    def texture(seed, side):
        noise = np.random.default_rng(seed).normal(size=(side, side))
        return cv2.resize(noise, (256, 256), interpolation=cv2.INTER_CUBIC)

    field, dust = np.hypot(*np.mgrid[-128:128, -128:128]) < 124, 2 * texture(0, 24)
    hazes = [(150 + dust + 0.7 * (texture(seed, 24) + texture(seed, 48))) * field for seed in range(1, 6)]
    eyes = [(haze[..., None] * [1.3, 0.9, 0.5]).astype(np.uint8) for haze in hazes]
    assert near_duplicates(described([*eyes, eyes[2][::-1]])).tolist() == [[2, 5]]


def test_blank_tiny_and_noisy_images_match_nothing(described, tmp_path):
    blanks = [np.full(shape, level, np.uint8) for shape in ((64, 64), (1, 1), (2, 900)) for level in (0, 0, 200, 200)]
    signatures = list(described(blanks))
    for seed in range(20):
        picture(tmp_path / "noise.png", seed)
        signatures.append(signature(Photograph(tmp_path / "noise.png")))
    assert not len(near_duplicates(np.array(signatures)))
    assert near_duplicates(np.zeros(0, SIGNATURE)).shape == (0, 2)


@pytest.fixture
def augmented(described):
    """Eight copies of each of six eyes, without the originals. Each has a twin, which takes all its votes at first."""
    random = np.random.default_rng(0)
    turned = [warped(eye, *random.uniform((0, 0.9), (360, 1.15))) for eye in map(fundus, range(6)) for _ in range(4)]
    return described([copy for image in turned for copy in (image, image)])


def test_groups_are_whole_in_any_order_with_few_verifications(augmented, monkeypatch):
    verified, same_image = [], search.same_image
    monkeypatch.setattr(
        search, "same_image", lambda a, b: verified.append(a.tobytes() + b.tobytes()) or same_image(a, b)
    )
    assert near_duplicates(augmented).tolist() == [[n - n % 8, n] for n in range(48) if n % 8]
    in_order, verified[:] = verified.copy(), []
    assert len(in_order) < 2 * 48  # the groups hold 168 pairs
    monkeypatch.setattr(search, "_BLOCK", 100)
    near_duplicates(augmented[np.random.default_rng(1).permutation(48)])
    assert verified == in_order


def test_copies_of_known_images_are_told_from_copies_of_each_other(augmented):
    assert copies_among(augmented[2:24], augmented[[0, 47]]).tolist() == [True] * 6 + [False] * 16
    assert not copies_among(augmented, np.zeros(3, SIGNATURE)).any()


def test_format_1_signatures_find_a_copy_of_a_scan_but_join_no_others(described):
    speckle = np.random.default_rng(0).integers(5, 30, (6, 50, 122), np.uint8)
    tinted = [cv2.resize(each, (490, 200))[..., None] + np.uint8([12, 0, 0]) for each in speckle]  # so, no surround
    scans = [cv2.add(b_scan(seed), background) for seed, background in enumerate(tinted)]
    signatures = described([*scans, cv2.resize(scans[0], (392, 160), interpolation=cv2.INTER_AREA)], format_1_signature)
    assert np.corrcoef(signatures)[0, 1:].min() > 0.8  # their plain correlation cannot tell them apart
    assert format_1_copies_among(signatures[1:], signatures[:1]).tolist() == [False] * 5 + [True]
