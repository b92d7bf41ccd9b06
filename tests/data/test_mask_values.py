import cv2
import matplotlib.pyplot as plt
import numpy as np
import pytest
import tifffile
from PIL import Image

import layouts
from own_data import asked, load
from retinalab.data.masks import mask_files
from retinalab.errors import InputError


def truth(n):
    """Mask 0 is empty. The others have a patch, and a thin line."""
    mask = np.zeros((96, 128), np.uint8)
    if n:
        cv2.circle(mask, (40 + 9 * n, 40), 12, 1, -1)
        mask[70:72, 30:90] = 1
    return mask.view(bool)


def grey(background, mark, suffix="png", dtype=np.uint8):
    return suffix, lambda path, mask: Image.fromarray(np.where(mask, mark, background).astype(dtype)).save(path)


def colours(background, mark, suffix="png", convert=lambda image: image):
    def write(path, mask):
        convert(Image.fromarray(np.where(mask[..., None], mark, background).astype(np.uint8))).save(path)

    return suffix, write


def smoothed(mask):
    large = cv2.resize(mask.view(np.uint8) * np.uint8(255), None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)
    return cv2.resize(cv2.GaussianBlur(large, (0, 0), 1.5), mask.shape[::-1], interpolation=cv2.INTER_AREA)


FORMS = {
    "0 and 255": grey(0, 255),
    "0 and 1": grey(0, 1),
    "white background": grey(255, 0),
    "16 bits": grey(0, 65535, dtype=np.uint16),
    "floats": grey(0, 0.75, "tif", np.float32),
    "GIF": grey(0, 255, "gif"),
    "JPEG of 76": grey(0, 76, "jpg"),
    "JPEG on white": grey(255, 0, "jpg"),
    "red": colours((0, 0, 0), (255, 0, 0)),
    "red JPEG": colours((0, 0, 0), (255, 0, 0), "jpg"),
    "adaptive palette": colours((0,) * 3, (255,) * 3, convert=lambda x: x.convert("P", palette=Image.Palette.ADAPTIVE)),
    "black on transparent": colours((0, 0, 0, 0), (0, 0, 0, 255)),
    "faint red on transparent white": colours((255, 255, 255, 0), (255, 0, 0, 90)),
    "imsave": ("png", lambda path, mask: plt.imsave(path, mask)),
    "boolean TIFF": ("tif", tifffile.imwrite),
    "smooth edges": ("png", lambda path, mask: Image.fromarray(smoothed(mask)).save(path)),
    "both polarities": ("png", lambda path, mask: Image.fromarray(mask ^ (path.stem in "m1m2")).save(path)),
}


def dataset(root, suffix, write, draw=truth):
    for n in range(4):
        layouts.picture(root / f"z{n}.png")
        write(root / f"m{n}.{suffix}", draw(n))
    layouts.text(root / "labels.csv", "image,mask", *(f"z{n}.png,m{n}.{suffix}" for n in range(4)))
    return root


def marks(samples, row, layer=0):
    path, rule = mask_files(samples, row)[layer]
    return rule.marks(path)


@pytest.mark.parametrize("form", FORMS)
def test_a_mask_of_two_values_is_read_as_drawn(tmp_path, form):
    samples = load(dataset(tmp_path / "d", *FORMS[form]), masks=True)
    assert list(samples.table.label) == ["no_lesion"] + ["lesion"] * 3
    for n in range(4):
        assert (marks(samples, n) != truth(n)).sum() <= 0.03 * truth(n).sum() * ("JPEG" in form)


def disc_and_cup(n):
    parts = np.zeros((96, 128), np.uint8)
    cv2.circle(parts, (40 + 9 * n, 40), 20, 1, -1)
    return cv2.circle(parts, (40 + 9 * n, 40), 9, 2, -1)


def palette(path, parts):
    image = Image.fromarray(parts)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(path)


def levels(*values, blur=0.0):
    def write(path, parts):
        pixels = np.array(values, np.uint8)[parts]
        Image.fromarray(cv2.GaussianBlur(pixels, (0, 0), blur) if blur else pixels).save(path)

    return write


@pytest.mark.parametrize(
    ("suffix", "write", "offered", "rim", "cup"),
    [
        ("png", levels(0, 1, 2), "1,2", 1, 2),
        ("bmp", levels(255, 128, 0), "0,128", 128, 0),
        ("bmp", levels(255, 128, 0, blur=0.6), "0,128", 128, 0),
        ("jpg", levels(255, 128, 0), "0,128", 128, 0),
        ("png", palette, "[0,128,0],[128,0,0]", 1, (0, 128, 0)),
    ],
)
def test_a_mask_of_more_values_is_asked_about(tmp_path, suffix, write, offered, rim, cup):
    root = dataset(tmp_path / "d", suffix, write, disc_and_cup)
    assert asked(root, masks=True) == [f"data.mask_values={{lesion:[{offered}]}}"]
    values = {"disc": [rim, cup], "cup": [cup]}
    found = {task: load(root, masks=True, task=task, mask_values=values) for task in values}
    for task, least in (("disc", 1), ("cup", 2)):
        assert (marks(found[task], 1) != (disc_and_cup(1) >= least)).sum() <= 8
    assert found["disc"].fingerprint != found["cup"].fingerprint
    both = load(root, masks=True, mask_values={"Cup": values["cup"], "optic_disc": values["disc"]})
    assert both.target.structures == ("disc", "cup")
    assert all(np.array_equal(marks(both, 1, layer), marks(found[task], 1)) for layer, task in enumerate(values))


def test_each_structure_may_have_files_of_its_own(tmp_path):
    root = dataset(tmp_path / "d", "png", levels(0, 255, 255), disc_and_cup)
    for n in range(4):
        levels(255, 255, 0)(root / f"c{n}.png", disc_and_cup(n))
    layouts.text(root / "labels.csv", "image,a,b", *(f"z{n}.png,m{n}.png,{f'c{n}.png' * bool(n)}" for n in range(4)))
    anatomy, lesions = (load(root, masks=True, mask_columns={x: "a", y: "b"}) for x, y in (("disc", "cup"), ("x", "y")))
    # An empty cell means that there is no such lesion, but not that the eye has no cup.
    assert (list(anatomy.table.id), len(lesions)) == (["z1", "z2", "z3"], 4)
    assert all(np.array_equal(marks(lesions, 2, layer), disc_and_cup(2) > layer) for layer in (0, 1))
    assert np.array_equal(
        marks(load(root, masks=True, task="y", mask_columns={"x": "a", "y": "b"}), 2), disc_and_cup(2) > 1
    )
    for headings, message in (
        ({"x": "a", "y": "a"}, "shares its files"),
        ({"../x": "a", "y": "b"}, "cannot be called"),
    ):
        with pytest.raises(InputError, match=message):
            load(root, masks=True, mask_columns=headings)


def test_files_that_mark_with_different_values_are_not_merged(tmp_path):
    root = dataset(tmp_path / "d", "png", levels(0, 1, 2), lambda n: truth(n) * np.uint8(1 + n % 2))
    assert asked(root, masks=True) == ["data.mask_values={lesion:[1,2]}"]


def test_a_number_for_each_lesion_is_no_blur(tmp_path):
    numbered = np.zeros((96, 128), np.uint16)
    numbered[8:88:4, 8:120:8] = np.arange(1, 281).reshape(20, 14)
    root = dataset(tmp_path / "d", "png", lambda path, mask: Image.fromarray(mask).save(path), lambda n: numbered)
    assert asked(root, masks=True) == ["data.mask_values={lesion:[any]}"]
    for values, expected in ((["any"], numbered > 0), ([3, 280], np.isin(numbered, [3, 280]))):
        assert np.array_equal(marks(load(root, masks=True, mask_values={"lesion": values}), 1), expected)


def test_a_small_blurred_cup_takes_its_value_from_the_other_files(tmp_path):
    def draw(n):
        return cv2.circle(disc_and_cup(n).clip(0, 1), (40 + 9 * n, 40), 3 if n else 12, 2, -1)

    samples = load(dataset(tmp_path / "d", "jpg", levels(255, 128, 0), draw), masks=True, mask_values={"cup": [0]})
    assert (marks(samples, 1) != (draw(1) == 2)).sum() <= 2


def test_thin_blurred_marks_of_several_values_are_refused(tmp_path):
    lines = np.zeros((96, 128), np.uint8)
    lines[20:22, 10:100], lines[50:52, 10:100] = 1, 2
    with pytest.raises(InputError, match="too thin"):
        root = dataset(tmp_path / "d", "jpg", levels(0, 128, 255), lambda n: lines)
        load(root, masks=True, task="a", mask_values={"a": [128], "b": [255]})


def test_a_mask_that_is_all_marks_is_not_taken_for_an_empty_one(tmp_path):
    root = dataset(tmp_path / "d", *grey(0, 255), lambda n: truth(n) | (n == 0))
    assert asked(root, masks=True) == ["data.mask_values={lesion:[255]}"]


def test_a_mask_of_the_whole_field_is_not_taken_for_a_lesion(tmp_path):
    field = cv2.circle(np.zeros((96, 128), np.uint8), (64, 48), 47, 1, -1)
    assert asked(dataset(tmp_path / "d", *grey(0, 255), lambda n: field), masks=True)


@pytest.mark.parametrize(
    ("form", "values", "message"),
    [
        (grey(255, 0), [255], "must be their background"),
        (grey(0, 255), [1], r"No mask has the value 1 .* 255 \(3"),
        (grey(0, 1, "jpg"), None, "marks anything"),
    ],
)
def test_values_that_cannot_be_the_lesion_are_refused(tmp_path, form, values, message):
    with pytest.raises(InputError, match=message):
        load(dataset(tmp_path / "d", *form), masks=True, mask_values=values and {"lesion": values})
