"""The parts of training and running a segmenter of the disc and the cup."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from retinalab.data.augment import Augment
from retinalab.data.batches import Draw
from retinalab.data.patches import DiscPatches, Patches
from retinalab.imaging.camera import other_camera
from retinalab.imaging.cupping import resize_cup
from retinalab.imaging.disc import DISC_FRACTION
from retinalab.models.networks.zoom import Zoomed


def eye(x=60, y=70, radius=20, size=144):
    """Return an image whose red shows the disc and whose green shows the cup, and their masks."""
    distance = np.hypot(*(np.indices((size, size)) - np.array([y, x])[:, None, None]))
    masks = np.stack([distance < radius, distance < radius / 2])
    return (50 + 200 * np.dstack([*masks, 0 * distance])).astype(np.uint8), masks


class Brightest(nn.Module):
    """Marks what is brighter than halfway in each of two channels, and keeps the disc's diameter in each input."""

    def __init__(self):
        super().__init__()
        self.diameters = []

    def forward(self, images):
        middle = (images.amax((2, 3), True) + images.amin((2, 3), True)) / 2
        logits = (20 * (images - middle)).where(images != 0, -9)[:, :2].clamp(-9, 9)
        self.diameters.append(float(((logits[0, 0] > 0).float().mean() * 4 / np.pi).sqrt()))
        return logits


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize("place", [(60, 70, 14), (100, 45, 22), (72, 72, 58)])
def test_the_second_pass_meets_one_scale_and_its_marks_go_back_in_place(place):
    image, masks = eye(*place)
    network = Zoomed(Brightest(), 64, torch.zeros(3)).eval()
    found = network(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)[0].numpy() > 0
    assert network.network.diameters[1] == pytest.approx(DISC_FRACTION, abs=0.03)
    assert min(map(dice, found, masks, strict=True)) > 0.93


def test_a_cup_changes_with_its_mask_while_the_disc_stays():
    image, masks = eye(radius=40)
    ratios = []
    for seed in range(30):
        warped, levels = resize_cup(image, masks.transpose(1, 2, 0) * np.uint8(255), np.random.default_rng(seed))
        disc, cup = (levels > 127).transpose(2, 0, 1)
        assert dice(disc, masks[0]) > 0.985
        assert dice(cup, warped[..., 1] > 150) > 0.99
        assert not (cup & ~disc).any()
        ratios.append(cup.any(axis=1).sum() / disc.any(axis=1).sum())
    assert min(ratios) < 0.5
    assert max(ratios) > 0.8


def test_another_camera_keeps_the_field_of_view():
    image = eye()[0]
    image[:30] = 0
    changed = [other_camera(image, np.random.default_rng(seed)) for seed in range(20)]
    assert all(((each > 0) == (image > 0)).all() for each in changed)
    assert np.ptp([each[30:].mean(axis=(0, 1)) for each in changed], axis=0).min() > 15


@pytest.mark.parametrize("kind", [Patches, DiscPatches])
def test_each_structure_moves_with_its_patch(kind):
    image, masks = eye()
    data, augment = SimpleNamespace(images=[image], targets=[masks]), Augment(rotation=30, scale=0.1, cupping=0.5)
    batch = kind(data, np.array([0]), augment, 32, 40)[[Draw(0, seed) for seed in range(40)]]
    assert batch.targets.shape == (40, 2, 32, 32)
    for structure in (0, 1):
        assert dice(batch.images[:, structure] > 150, batch.targets[:, structure] > 0.5) > 0.98
