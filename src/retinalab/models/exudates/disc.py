"""Optic disc segmentation by a small U-Net, on a crop around the classical locator's estimate.

A few dozen images are enough to learn the outline, but not to tell the disc from a plaque on another camera.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.imaging.disc import locate_disc

_SIDE = 48
_SPAN = 0.4  # the crop's side over the image's: about five disc radii
_WIDTHS = (8, 16, 32, 32)
_BATCH = 8
_MIN_OVERLAP = 0.4  # of the locator's circle; a smaller outline is a failure


def _block(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [nn.Conv2d(width, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class DiscNet(nn.Module):
    trained: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_block, (3, *_WIDTHS[:-1]), _WIDTHS, strict=True))
        self.up = nn.ModuleList(_block(_WIDTHS[n] + _WIDTHS[n + 1], _WIDTHS[n]) for n in (2, 1, 0))
        self.head = nn.Conv2d(_WIDTHS[0], 1, 1)
        self.register_buffer("trained", torch.tensor(False))

    def forward(self, x: Tensor) -> Tensor:
        # Each colour is standardised, which takes out exposure and cast.
        x = (x - x.mean((2, 3), keepdim=True)) / (x.std((2, 3), keepdim=True) + 2)
        skips: list[Tensor] = []
        for block in self.down:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([F.interpolate(x, scale_factor=2), skip], dim=1))
        return self.head(x)

    def outline(self, pixels: np.ndarray) -> np.ndarray:
        """Return a uint8 RGB image's disc mask, or the locator's circle if the network is untrained or fails."""
        size = len(pixels)
        x, y, radius = locate_disc(pixels, pixels[..., 0] > 0)
        circle = np.hypot(np.arange(size) - x, np.arange(size)[:, None] - y) <= radius
        if not self.trained:
            return circle
        crop = torch.from_numpy(_crop(pixels, (x, y))).permute(2, 0, 1)[None]
        with torch.no_grad():
            probability = self.eval()(crop.to(self.head.weight)).sigmoid()[0, 0].float().cpu().numpy()
        found = cv2.warpAffine(probability, cv2.invertAffineTransform(_crop_matrix(size, (x, y))), (size, size)) > 0.5
        count, labels = cv2.connectedComponents(found.view(np.uint8))
        overlap = np.bincount(labels[circle & found], minlength=count)
        return labels == overlap.argmax() if overlap.max() > _MIN_OVERLAP * circle.sum() else circle


def train_disc_net(net: DiscNet, examples: Sequence[tuple[np.ndarray, np.ndarray]], epochs: int, seed: int) -> None:
    """Train from fresh weights on (image, disc mask) pairs. No mask may be empty."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        net.load_state_dict(DiscNet().state_dict())
    stacks = [np.dstack([pixels, mask.view(np.uint8) * np.uint8(255)]) for pixels, mask in examples]
    centres = [np.argwhere(mask).mean(axis=0)[::-1] for _, mask in examples]
    steps = epochs * -(-len(examples) // _BATCH)
    optimiser = torch.optim.AdamW(net.parameters())
    net.train()
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.01 * min((step + 1) / 10, 1 - step / steps)
        crops = [_augmented_crop(stacks[n], centres[n], rng) for n in rng.integers(len(stacks), size=_BATCH)]
        batch = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2).to(net.head.weight)
        with torch.enable_grad():
            F.binary_cross_entropy_with_logits(net(batch[:, :3]), batch[:, 3:] / 255).backward()
        optimiser.step()
        optimiser.zero_grad()
    net.eval().trained.fill_(True)


def _augmented_crop(stack: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    x, y = centre + rng.normal(0, 0.025 * len(stack), 2)
    crop = _crop(stack, (x, y), rng.uniform(-30, 30), rng.uniform(0.75, 1.35))
    crop = crop[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    colours = 255 * (crop[..., :3] / 255) ** rng.uniform(0.7, 1.4) * rng.uniform(0.6, 1.5, 3)
    colours[..., 2] += rng.uniform(0, 0.6) * colours[..., 1]
    crop[..., :3] = np.minimum(colours, 255)  # many cameras saturate on the disc
    return crop


def _crop_matrix(size: int, centre: tuple[float, float], angle: float = 0, zoom: float = 1) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D(centre, angle, zoom * _SIDE / (_SPAN * size))
    matrix[:, 2] += (_SIDE - 1) / 2 - np.array(centre)
    return matrix


def _crop(image: np.ndarray, centre: tuple[float, float], angle: float = 0, zoom: float = 1) -> np.ndarray:
    # Sampled four times too finely and then averaged, because a warp alone aliases.
    fine = 4 * _crop_matrix(len(image), centre, angle, zoom)
    fine[:, 2] += 1.5
    warped = cv2.warpAffine(image, fine, (4 * _SIDE, 4 * _SIDE))
    return cv2.resize(warped, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
