import shutil
from functools import partial

import numpy as np
import pytest

import layouts
from retinalab.data.masks import mask_files
from retinalab.data.prepared import prepare
from retinalab.data.splits import CrossValidation, Official
from retinalab.datasets.demo import Demo, DemoOct
from retinalab.datasets.diaretdb import Diaretdb
from retinalab.datasets.drishti import Drishti
from retinalab.datasets.glaucoma import G1020, Acrima, Origa, RimOne
from retinalab.datasets.idrid import Idrid
from retinalab.datasets.lesions import EOphtha, Tjdr
from retinalab.datasets.odir import Odir
from retinalab.datasets.refuge import Refuge
from retinalab.datasets.retinopathy import Aptos, Ddr, Messidor, Messidor2
from retinalab.datasets.vessels import Chase, Drive, Hrf, Les
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks


@pytest.fixture
def load(tmp_path):
    def loaded(module, write=None, masks=False, root="above/data", **settings):
        if write:
            write(tmp_path / "above/data")
        return module(root=tmp_path / root, **settings).sample_table(tmp_path / "cache", Masks if masks else Classes)

    return loaded


def counts(data, column="label"):
    return data.table[column].value_counts().to_dict()


@pytest.mark.parametrize(
    ("module", "write", "task", "masks", "expected", "patients"),
    [
        (Diaretdb, layouts.diaretdb, None, False, {"lesions": 7, "no_lesions": 5}, 12),
        (Diaretdb, layouts.diaretdb, "exudates", False, {"exudates": 6, "no_exudates": 6}, 12),
        (Diaretdb, layouts.diaretdb, None, True, {"exudates": 6, "no_exudates": 6}, 12),
        (Diaretdb, layouts.diaretdb0, None, False, {"lesions": 8, "no_lesions": 4}, 12),
        (Idrid, layouts.idrid, "referable", False, {"referable": 12, "not_referable": 8}, 19),
        (Idrid, layouts.idrid, "severity", False, {"no_dr": 4, "mild": 4, "moderate": 4, "severe_or_worse": 8}, 19),
        (Idrid, layouts.idrid, "edema", False, {"no_exudates": 6, "exudates_far": 7, "exudates_near_macula": 7}, 19),
        (Idrid, layouts.idrid, "soft_exudates", True, {"soft_exudates": 6, "no_soft_exudates": 6}, 12),
        (Origa, layouts.origa, None, False, {"normal": 8, "glaucoma": 4}, 6),
        (Origa, layouts.origa_kaggle, None, False, {"normal": 8, "glaucoma": 4}, 12),
        (G1020, layouts.g1020, None, False, {"normal": 6, "glaucoma": 6}, 6),
        (Refuge, layouts.refuge, None, False, {"normal": 8, "glaucoma": 8}, 16),
        (Refuge, layouts.refuge_reduced, None, False, {"normal": 8, "glaucoma": 4}, 12),
        (Drishti, layouts.drishti, None, False, {"normal": 4, "glaucoma": 8}, 6),
        (Acrima, layouts.acrima, None, False, {"normal": 7, "glaucoma": 5}, 12),
        (RimOne, layouts.rimone, None, False, {"normal": 6, "glaucoma": 6}, 12),
        (Odir, layouts.odir, None, False, {"normal": 6, "diabetes": 6}, 6),
        (Odir, layouts.odir, "referable", False, {"not_referable": 7, "referable": 3}, 6),
        (Aptos, layouts.aptos, None, False, {"no_dr": 6, "proliferative": 6}, 12),
        (Ddr, layouts.ddr, None, False, {"no_dr": 6, "moderate": 6}, 12),
        (Ddr, layouts.ddr, None, True, {"exudates": 9, "no_exudates": 3}, 12),
        (Messidor, layouts.messidor, None, False, {"grade_0": 7, "grade_3": 5}, 12),  # one by the errata
        (Messidor2, layouts.messidor2, None, False, {"no_dr": 6, "moderate": 6}, 6),
        (EOphtha, layouts.eophtha, None, True, {"exudates": 8, "no_exudates": 4}, 8),
        (Tjdr, layouts.tjdr, "haemorrhages", True, {"haemorrhages": 4, "no_haemorrhages": 8}, 12),
    ],
)
def test_each_layout_is_read_from_its_folder_or_above(load, module, write, task, masks, expected, patients):
    data = load(module, write, masks, task=task)
    assert counts(data) == expected
    assert data.table.patient.nunique() == patients
    assert load(module, None, masks, "above", task=task).fingerprint == data.fingerprint


def areas(samples, row=0):
    return [int(rule.marks(path).sum()) if path else 0 for path, rule in mask_files(samples, row)]


@pytest.mark.parametrize(
    ("module", "write", "task", "expected", "parts", "patients"),
    [
        (Refuge, layouts.refuge, "disc_cup", [144, 36], {"train": 8, "val": 4, "test": 4}, 16),
        (Refuge, layouts.refuge_reduced, "disc_cup", [144, 36], {"train": 6, "test": 6}, 12),
        (Drishti, layouts.drishti, "disc_cup", [144, 36], {"train": 8, "test": 4}, 6),
        (Origa, layouts.origa_kaggle, "disc_cup", [144, 36], {"train": 12}, 12),
        (G1020, layouts.g1020, "disc_cup", [121, 16], {"": 9}, 5),
        (Drive, layouts.drive, "vessels", [48], {"train": 8, "test": 4}, 12),
        (Drive, partial(layouts.drive, test_masks=False), "vessels", [48], {"": 8}, 8),
        (Drive, layouts.drive, "artery_vein", [3 * 64, 4 * 64], {"train": 8, "test": 4}, 12),
        (Hrf, layouts.hrf, "vessels", [48], {"": 12}, 12),
        (Chase, layouts.chase, "vessels", [48], {"": 12}, 6),
        (Les, layouts.les, "vessels", [6 * 64], {"train": 8, "test": 4}, 12),
        (Les, layouts.les, "artery_vein", [2 * 64, 3 * 64], {"train": 8, "test": 4}, 12),
        (Idrid, layouts.idrid, "lesions", [48, 0, 48, 48], {"train": 8, "test": 4}, 12),
        (Ddr, layouts.ddr, "lesions", [0, 48, 0, 0], {"train": 4, "val": 4, "test": 4}, 12),
        (Tjdr, layouts.tjdr, "lesions", [48, 0, 0, 0], {"train": 8, "test": 4}, 12),
    ],
)
def test_each_structure_is_read_from_its_own_values(load, module, write, task, expected, parts, patients):
    data = load(module, write, True, "above", task=task)
    assert (areas(data), counts(data, "split"), data.table.patient.nunique()) == (expected, parts, patients)
    assert data.table.disc_x.isna().all()  # a centre from the reference mask would give the answer away


@pytest.mark.parametrize(
    ("module", "write", "task", "lost", "message"),
    [
        (Refuge, layouts.refuge_reduced, None, "image/T0002_0.jpg", "1 of the 12.*T0002"),
        (Refuge, layouts.refuge_reduced, None, "mask/V0002_0.bmp", "1 of the 12.*the mask of V0002"),
        (Drive, layouts.drive, None, "DRIVE/test/1st_manual/02_manual1.gif", "1 of the 12.*the mask of 02"),
        (G1020, layouts.g1020, None, "G1020/Images/image_5.jpg", "1 of the 12.*image_5"),
        (Hrf, layouts.hrf, "artery_vein", "mask/01_h_mask.tif", "does not tell arteries from veins"),
    ],
)
def test_a_lost_file_is_named(load, tmp_path, module, write, task, lost, message):
    write(tmp_path / "above/data")
    (tmp_path / "above/data" / lost).unlink()
    with pytest.raises(InputError, match=message):
        load(module, masks=True, task=task)


def test_the_generated_cohorts_labels_agree_with_their_masks(shared_dir):
    def read(module, task):
        small = {"patients": 12, "size": 128, "root": shared_dir / "cache/generated"}
        return module(task=task, **small).sample_table(shared_dir / "cache")

    discs, scans = read(Demo, "disc_cup"), read(DemoOct, "fluid")
    large = [cup > 0.55**2 * disc for disc, cup in (areas(discs, row) for row in range(len(discs)))]
    assert large == list(read(Demo, "glaucoma").labels == 1)
    assert list(scans.labels) == list(read(DemoOct, "edema").labels) == [0, 0, 1, 1] * 6


def test_the_generated_cohort_has_patients_with_one_eye_unknown_cells_and_ages(shared_dir):
    def read(task, **more):
        data = Demo(task=task, patients=12, size=128, root=shared_dir / "cache/generated", **more)
        return data.sample_table(shared_dir / "cache")

    diseases, worse, age = read("diseases", covariates=["age", "sex", "hba1c"]), read("worse_eye"), read("age")
    assert diseases.info.unit == "patient" and set(np.bincount(diseases.units)) == {1, 2} and not diseases.left_out
    assert all({"0", "1", "?"} == set(diseases.table.label.str[place]) for place in range(3))
    known = ~np.isnan(diseases.labels[:, 0])
    assert (diseases.labels[known, 0] == worse.labels[known]).all() and np.isnan(diseases.covariates).any()
    assert list(age.labels) == list(age.given_columns().age.astype(int))


def test_origas_cup_ratio_is_a_number(tmp_path):
    layouts.origa(tmp_path / "data")
    assert set(Origa(root=tmp_path / "data", task="cup_ratio").sample_table(tmp_path / "cache").labels) == {0.5}


def test_odir_stages_come_from_each_eyes_own_keywords(load):
    data = load(Odir, layouts.odir, task="stage")
    right = data.table.query("eye == 'right'")
    assert list(right.label) == ["mild", "moderate", "proliferative", "amd", "severe"]
    assert any("4_right" in str(note) for note in data.notes)


def test_official_splits(load):
    assert counts(load(Origa, layouts.origa), "split") == {"train": 8, "test": 4}
    assert counts(load(Diaretdb, layouts.diaretdb), "split") == {"train": 8, "test": 4}
    assert counts(load(Ddr, layouts.ddr), "split") == {"train": 4, "val": 4, "test": 4}
    assert counts(load(RimOne, layouts.rimone), "split")["test"] == 4
    assert counts(load(RimOne, partition="randomly"), "split")["test"] == 6


def test_the_training_copy_of_an_official_test_image_goes(load):
    samples = load(Idrid, layouts.idrid, task="referable")
    plan = Official().plan(samples)
    used = set(plan.table(samples).id)
    assert set(samples.table.id) - used == {"train/IDRiD_001"}
    assert "train/IDRiD_001" in str(plan.notes[0])


def test_disc_centres_come_from_the_annotations(load):
    assert load(Idrid, layouts.idrid).sources[0].disc == pytest.approx((32, 20))
    origa = load(Origa, layouts.origa_kaggle)
    assert (origa.sources[0].disc, origa.table.image[0]) == ((32, 24), "ORIGA/Images/000.jpg")
    assert [source.disc for source in load(G1020, layouts.g1020).sources][:3] == [(40, 20), None, (25, 23)]


def test_palette_and_rgba_masks_mark_the_same_pixels(load, tmp_path):
    samples = load(Idrid, layouts.idrid, masks=True)
    masks = prepare(samples, Recipe(transforms=Transforms(192, crop="none")), tmp_path / "cache", [0, 11]).targets
    assert masks[0].sum() == masks[11].sum() == pytest.approx(24 * 24, abs=20)
    assert masks[0][0, 92, 96] and masks.disc(0)[92, 96]


def test_the_area_threshold_never_sees_a_graded_test_image(load, tmp_path):
    data = prepare(load(Idrid, layouts.idrid, masks=True), Recipe(transforms=Transforms(32)), tmp_path / "cache", [])
    fold = Official().plan(data.samples).folds[0]
    graded = Idrid(root=tmp_path / "above/data").images_for_area_threshold(data, fold, 100)
    assert set(graded.samples.table.id) == {f"train/IDRiD_{n:03}" for n in range(2, 16)}


def test_letter_case_does_not_matter(load, tmp_path):
    expected = load(Origa, layouts.origa).fingerprint
    for path in sorted((tmp_path / "above/data").rglob("*"), reverse=True):
        path.rename(path.with_name(path.name.upper()))
    assert load(Origa).fingerprint == expected


def test_missing_images_are_counted_or_skipped_on_request(load, tmp_path):
    layouts.aptos(tmp_path / "above/data")
    (tmp_path / "above/data/train_images/00e000000003.png").unlink()
    with pytest.raises(InputError, match=r"1 of the 12 listed images.*00e000000003.*skip_missing"):
        load(Aptos)
    samples = load(Aptos, skip_missing=True)
    assert len(samples) == 11
    assert "00e000000003" in str(samples.notes[0])


def test_two_copies_of_a_dataset_are_not_mixed(load, tmp_path):
    layouts.acrima(tmp_path / "above/data")
    shutil.copytree(tmp_path / "above/data", tmp_path / "above/backup")
    with pytest.raises(InputError, match="more than one copy"):
        load(Acrima, root="above")


def test_diaretdb_2_is_recognised(load):
    with pytest.raises(InputError, match=r"v2\.1.*1\.1"):
        load(Diaretdb, lambda root: layouts.picture(root / "ddb1_v02_01/images/diaretdb1_image001.png"))


def test_a_limit_takes_whole_patients_of_every_class(load):
    table = load(G1020, layouts.g1020, limit=8).table
    assert table.groupby("patient").size().tolist() == [2] * 4
    assert table.label.value_counts().tolist() == [4, 4]


def test_a_class_with_too_few_patients_is_named(load):
    with pytest.raises(InputError, match=r"class glaucoma \(4\)"):
        CrossValidation().plan(load(Origa, layouts.origa))


def test_shuffled_labels_follow_the_seed(tmp_path):
    data = Demo(root=tmp_path, patients=12, size=96, shuffle_labels=True)
    first, again, other = (list(data.sample_table(tmp_path / "cache", seed=seed).table.label) for seed in (1, 1, 2))
    assert first == again != other and sorted(first) == sorted(other)
