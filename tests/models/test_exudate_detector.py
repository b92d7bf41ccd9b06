import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.errors import InputError
from retinalab.models.exudates.detector import MIN_LOGIT, ExudateSvm
from retinalab.models.exudates.disc import DiscNet, train_disc_net
from retinalab.models.exudates.fitting import fit_detector
from retinalab.models.exudates.sampling import PixelSample

SMALL = ExudateSvm(
    disc_epochs=2, variants=1, c_grid=(1.5,), gamma_grid=(0.3,), folds=2, search_samples=300, max_samples=600
)


def eyes(seeds, size=128, grade=3):
    """Views, exudate masks and disc masks."""
    drawn = [draw_fundus(seed, "left", grade=grade, size=size) for seed in seeds]
    square = np.s_[:, :, size // 8 : size // 8 + size]
    views = np.stack([np.maximum(eye.image, 1) * eye.masks["fov"][..., None] for eye in drawn])[square].copy()
    return views, *(np.stack([eye.masks[name] for eye in drawn])[square].copy() for name in ("exudates", "disc"))


def fit(chosen, views, masks, discs, seed=0, patients=None):
    detector = chosen.build(1, 3, 128)
    patients = np.arange(len(views)) if patients is None else patients
    return detector, fit_detector(detector, views, masks, discs, patients, seed, lambda _: None)


def logits(detector, views):
    return detector(torch.from_numpy(views).permute(0, 3, 1, 2) / 255)[:, 0].numpy()


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def rebuilt(detector, **changes):
    fresh = replace(detector.settings, **changes).build(1, 3, 128)
    fresh.load_state_dict(load(save(detector.state_dict())))
    return fresh


@pytest.fixture(scope="module")
def train():
    return eyes(range(6))


@pytest.fixture(scope="module")
def unseen():
    return eyes(range(20, 24))


@pytest.fixture(scope="module")
def detector(train):
    return fit(SMALL, *train)[0]


@pytest.mark.parametrize("gains", [(1, 1, 1), (0.5, 0.6, 0.8)])
def test_it_finds_the_exudates_of_new_eyes_in_any_light(detector, unseen, gains):
    views, masks, discs = unseen
    scores = logits(detector, np.ceil(views * gains).astype(np.uint8))
    assert dice(scores > 0, masks) > 0.7
    assert (scores[discs] > 0).mean() < 0.01
    assert (scores[views[..., 0] == 0] == MIN_LOGIT).all()
    assert np.abs(scores).max() <= 12


def test_healthy_eyes_stay_nearly_clear(detector, unseen):
    assert (logits(detector, eyes(range(20, 24), grade=0)[0]) > 0).sum() < 0.15 * unseen[1].sum()


def test_a_fresh_detector_takes_a_fitted_state(detector, unseen):
    np.testing.assert_array_equal(logits(rebuilt(detector), unseen[0]), logits(detector, unseen[0]))


@pytest.mark.parametrize("strict", [{"least_area": 100}, {"most_elongation": 1.5}])
def test_the_clean_up_only_removes(detector, unseen, strict):
    before, after = logits(detector, unseen[0]), logits(rebuilt(detector, **strict), unseen[0])
    changed = before != after
    assert changed.any()
    assert (before[changed] > 0).all()
    assert (after[changed] == MIN_LOGIT).all()


def test_the_last_stage_shows_the_decision(detector, unseen):
    stages = detector.stages(unseen[0][0])
    assert all(picture.dtype == np.uint8 and picture.shape[:2] == (128, 128) for picture in stages.values())
    painted = (stages["Exudates"] != stages["Photograph"]).any(axis=2)
    np.testing.assert_array_equal(painted, logits(detector, unseen[0][:1])[0] > 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("size", "level"), [(128, 0), (128, 1), (128, 255), (16, 90), (75, 90)])
def test_a_blank_picture_has_no_exudates(detector, size, level):
    assert (logits(detector, np.full((1, size, size, 3), level, np.uint8)) < 0).all()


def test_the_seed_alone_decides_the_fit(train):
    few = [column[:3] for column in train]
    first, again, other = (save(fit(SMALL, *few, seed=seed)[0].state_dict()) for seed in (0, 0, 1))
    assert first == again != other


def test_the_recipe_as_printed_fits_without_disc_masks(train, unseen):
    printed = replace(SMALL, cluster_on="clahe", variants=0, class_balance=1)
    detector, figures = fit(printed, train[0], train[1], [None] * 6)
    assert figures["disc_images"] == 0
    assert dice(detector.examine(unseen[0][0]).disc, unseen[2][0]) > 0.7
    assert dice(logits(detector, unseen[0]) > 0, unseen[1]) > 0.6


def test_the_disc_network_learns_the_outline_that_it_is_shown(train, unseen):
    def widened(disc):
        return cv2.dilate(disc.view(np.uint8), np.ones((7, 7))).view(bool)

    net = DiscNet()
    train_disc_net(net, [(view, widened(disc)) for view, disc in zip(train[0], train[2], strict=True)], 70, 0)
    learned, circles = (np.stack([finder.outline(view) for view in unseen[0]]) for finder in (net, DiscNet()))
    truth = np.stack([widened(disc) for disc in unseen[2]])
    assert dice(learned, truth) > 0.85 > dice(circles, truth)


def test_few_of_many_pictures_are_read_and_the_rare_diseased_ones_among_them(train):
    read = set()

    class Views:
        def __len__(self):
            return 2000

        def __getitem__(self, n):
            read.add(n)
            return train[0][n % 6]

    masks = [train[1][n] if n < 3 else np.zeros((1, 1), bool) for n in range(2000)]
    fit(replace(SMALL, max_images=4, variants=0), Views(), masks, [None] * 2000)
    assert len(read) == 4
    assert read > {0, 1, 2}


def test_a_pictures_sample_counts_for_all_its_candidates(detector, train):
    found = detector.examine(train[0][0])
    pool = PixelSample.from_image(found, train[1][0], 0, 0.5, 400, np.random.default_rng(0))
    assert len(pool.labels) < 450 < found.candidates.sum()
    assert pool.counts.sum() == pytest.approx(0.5 * found.candidates.sum(), rel=0.2)


def test_nothing_to_learn_from_is_refused(train):
    views, masks, discs = (column[:2] for column in train)
    with pytest.raises(InputError, match="No training image has an exudate"):
        fit(SMALL, views, np.zeros_like(masks), discs)
    with pytest.raises(InputError, match="two patients"):
        fit(SMALL, views, masks, discs, patients=np.array(["a", "a"]))
    with pytest.raises(InputError, match="needs colour"):
        SMALL.build(1, 1, 128)


def test_predicting_imports_no_heavy_library(detector, tmp_path):
    torch.save(detector.state_dict(), tmp_path / "state")
    code = (
        "import sys, torch; from retinalab.models.exudates.detector import ExudateSvm;"
        "d = ExudateSvm().build(1, 3, 64); d.load_state_dict(torch.load(sys.argv[1])); d(torch.rand(1, 3, 64, 64));"
        "assert not {'sklearn', 'scipy', 'skimage', 'timm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "state"], check=True)
