import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import layouts
from retinalab.data import digests
from retinalab.data.prepared import prepare
from retinalab.datasets.own_folders import OwnFolders
from retinalab.errors import InputError
from retinalab.imaging.bands import ImfFilter
from retinalab.imaging.reading import ImageFile
from retinalab.imaging.recipe import Recipe, Transforms, grey_levels

PLAIN = Recipe(transforms=Transforms(32))


@pytest.fixture
def prepared(tmp_path):
    layouts.folder(tmp_path / "data")

    def make(recipe=PLAIN, root="data"):
        samples = OwnFolders(root=tmp_path / root, patient_pattern="none").sample_table(tmp_path / "cache")
        return prepare(samples, recipe, tmp_path / "cache", range(len(samples)))

    return make


def assert_fresh(data):
    for row, source in enumerate(data.samples.sources):
        np.testing.assert_array_equal(data.images[row], grey_levels(data.images.recipe.prepare(source)))


def no_decoding():
    return mock.patch.object(ImageFile, "_decode", side_effect=AssertionError("decoded again"))


def test_a_second_run_decodes_nothing_even_after_a_move(prepared, tmp_path):
    prepared()
    shutil.move(tmp_path / "data", tmp_path / "moved")
    with no_decoding():
        data = prepared(root="moved")
    assert_fresh(data)
    assert not data.images[0].flags.owndata


@pytest.mark.parametrize("band", ["2-3", "none"])
def test_another_band_decodes_nothing(prepared, band):
    prepared(Recipe(transforms=Transforms(32), imf=ImfFilter(band="1-2", working_size=64)))
    with no_decoding():
        data = prepared(Recipe(transforms=Transforms(32), imf=ImfFilter(band=band, working_size=64)))
    assert_fresh(data)


@pytest.mark.parametrize("change", [{"size": 48}, {"clahe": 2.0}, {"colour": "grey"}, {"crop": "none"}])
def test_a_changed_setting_is_never_served_stale(prepared, change):
    prepared()
    assert_fresh(prepared(Recipe(transforms=Transforms(**{"size": 32} | change))))


@pytest.mark.parametrize("settled", [0, 10**12])
def test_a_changed_image_is_never_served_stale_even_with_its_old_size_and_date(prepared, tmp_path, settled):
    layouts.picture(path := tmp_path / "data/normal/0.bmp", 100)
    with mock.patch.object(digests, "_SETTLED_NS", settled):
        prepared()
        before = path.stat()
        layouts.picture(path, 101)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size
        assert_fresh(prepared())


def test_an_entry_cut_short_by_a_crash_is_made_again(prepared, tmp_path):
    prepared()
    for entry in (tmp_path / "cache/views").glob("*/*/*"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert_fresh(prepared())


def test_two_runs_can_fill_it_at_once(prepared):
    with ThreadPoolExecutor() as pool:
        for data in pool.map(lambda _: prepared(), range(2)):
            assert_fresh(data)


def test_all_unusable_images_are_named_in_one_message(prepared, tmp_path):
    layouts.text(tmp_path / "data/normal/notes.jpg", "not an image")
    cut = tmp_path / "data/normal/P1_0.png"
    cut.write_bytes(cut.read_bytes()[:900])
    with pytest.raises(InputError, match=r"(?s)2 of 13 images.*P1_0\.png.*notes\.jpg"):
        prepared()


def test_a_disk_too_small_is_noticed_first(prepared):
    with (
        mock.patch("shutil.disk_usage", return_value=mock.Mock(free=10)),
        pytest.raises(InputError, match="needs 1 MB"),
    ):
        prepared()
