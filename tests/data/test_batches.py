import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from retinalab.data.augment import Augment
from retinalab.data.batches import Batches, Draw, EpochSampler, blended_pairs

EVERYTHING = Augment(rotation=15, scale=0.1, shift=0.1, flip_horizontal=0.5, brightness=0.2, contrast=0.2, gamma=0.2)
IMAGE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def epoch(number, seed=0, workers=0, **share):
    labels = np.zeros(8, int)
    batches = Batches([IMAGE] * 8, labels, np.arange(8), EVERYTHING)
    draws = EpochSampler(8, 2, seed, None, **share)
    draws.set_epoch(number)
    context = "fork" if workers else None
    loader = DataLoader(batches, batch_size=None, sampler=draws, num_workers=workers, multiprocessing_context=context)
    return [image.numpy().tobytes() for batch in loader for image in batch.images]


def test_augmentation_differs_by_sample_epoch_seed_and_process_but_not_by_worker_count():
    assert epoch(0) == epoch(0, workers=2)
    assert len({*epoch(0, workers=2), *epoch(1, workers=2), *epoch(0, seed=1)}) == 24
    assert len({*epoch(0, rank=0, world_size=2), *epoch(0, rank=1, world_size=2)}) == 8


def test_a_band_keeps_its_negative_half():
    band = IMAGE.astype(np.float32) - 128
    for seed in range(5):
        changed = EVERYTHING(band, seed)
        assert changed.min() < -60 and changed.max() > 60
        np.testing.assert_allclose(EVERYTHING(-band, seed), -changed, atol=1e-3)


def test_the_overall_probability_is_kept():
    changed = [not np.array_equal(Augment(0.7, rotation=15)(IMAGE, seed), IMAGE) for seed in range(400)]
    assert np.mean(changed) == pytest.approx(0.7, abs=0.07)


def test_the_steps_are_drawn_independently():
    augment, corners = Augment(probability=0.7, flip_horizontal=0.5, flip_vertical=0.3), np.arange(4, dtype=np.uint8)
    seen = np.bincount([augment(corners.reshape(2, 2, 1), seed)[0, 0, 0] for seed in range(4000)], minlength=4)
    expected = 0.7 * np.outer([0.7, 0.3], [0.5, 0.5]).ravel() + [0.3, 0, 0, 0]
    np.testing.assert_allclose(seen / 4000, expected, atol=0.025)


def test_the_shift_crop_moves_by_at_most_its_margin():
    places = np.dstack(np.mgrid[:32, :32][[0, 1, 1]]).astype(np.uint8)
    crops = [Augment(shift_crop=2)(places, seed) for seed in range(200)]
    assert {crop.shape for crop in crops} == {(28, 28, 3)}
    assert {tuple(crop[0, 0, :2]) for crop in crops} == {(y, x) for y in range(5) for x in range(5)}


def test_a_mask_moves_with_its_image():
    mask = np.zeros((64, 64), bool)
    mask[10:30, 35:50] = True
    levels = np.dstack([mask * np.uint8(255)] * 3)
    image, masks = Augment(rotation=180, scale=0.2).with_masks(levels, levels[..., :1].copy(), 3)
    moved = masks[..., 0] > 127
    assert (moved != (image[..., 0] > 127)).sum() < 10 < (moved != mask).sum()


def test_processes_share_an_odd_epoch_in_equal_steps():
    shares = [list(EpochSampler(11, 4, 0, None, rank=rank, world_size=2)) for rank in range(2)]
    assert [[len(batch) for batch in share] for share in shares] == [[3, 3], [3, 3]]
    assert {draw.item for share in shares for batch in share for draw in batch} == set(range(11))


def test_the_balanced_sampler_draws_each_class_equally():
    labels = np.repeat([0, 1, 2], [2700, 270, 30])
    drawn = [labels[draw.item] for batch in EpochSampler(3000, 50, 0, labels) for draw in batch]
    assert np.bincount(drawn) == pytest.approx([1000] * 3, rel=0.1)


def test_blends_mix_two_training_images_of_one_class():
    labels, training = np.arange(20) % 2, np.arange(12)
    blends = blended_pairs(training, labels, 20, 0)
    assert len(blends) == 40
    assert all(
        b.first != b.second and labels[b.first] == labels[b.second] and max(b.first, b.second) < 12 for b in blends
    )
    batches = Batches([np.full((4, 4, 1), 10 * row, np.uint8) for row in range(20)], labels, training, None, blends)
    batch, blend = batches[[Draw(12, 0)]], blends[0]
    assert batch.targets == torch.tensor([labels[blend.first]])
    assert batch.images[0, 0, 0, 0] == round(10 * (blend.weight * blend.first + (1 - blend.weight) * blend.second))
