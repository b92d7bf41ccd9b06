"""Saliency methods that average many gradients, along a path from a baseline or around the image.

Each takes one image, (1, channels, size, size), and returns attributions of the same shape.
"""

import torch
from torch import Tensor

from retinalab.inference.saliency.score import Score

TOLERANCE = 0.02  # of the change in score, for the sum of integrated gradients
_MIN_CHANGE = 0.1  # in log-odds: where the score hardly changes, a relative tolerance cannot be met
_STEPS = (32, 128, 512)
_NOISE = 0.15  # of the input's range, as Smilkov et al. (2017) advise


def baseline(image: Tensor) -> Tensor:
    """Return the baseline image: the field of view filled with its mean colour.

    The usual black image would credit each pixel by its brightness: much to the disc, and little to a haemorrhage.
    """
    colours, marks = image[:, :3], image[:, 3:]  # a fourth channel marks the disc, and is no part of the picture
    inside = (colours != 0).any(dim=1, keepdim=True)
    return torch.cat([inside * colours.sum(dim=(2, 3), keepdim=True) / inside.sum().clamp(min=1), marks], dim=1)


def shortfall(score: Score, image: Tensor, values: Tensor) -> float:
    """Return the completeness error: how far the attributions' sum is from the change in score, as a fraction."""
    with torch.no_grad():
        change = float(score(image) - score(baseline(image)))
    return abs(float(values.sum()) - change) / max(abs(change), _MIN_CHANGE)


def integrated_gradients(score: Score, image: Tensor, steps: int | None = None) -> Tensor:
    """Compute integrated gradients (Sundararajan et al. 2017). By default, steps are added until they converge."""
    from captum.attr import IntegratedGradients

    for count in (steps,) if steps else _STEPS:
        values = IntegratedGradients(score).attribute(
            image, baseline(image), n_steps=count, internal_batch_size=score.batch_size
        )
        if shortfall(score, image, values) <= TOLERANCE:
            break
    return values


def smoothgrad(score: Score, image: Tensor, steps: int | None = None) -> Tensor:
    """Average the gradient over `steps` noisy copies. The noise is seeded, so the map is reproducible."""
    from captum.attr import NoiseTunnel, Saliency

    def of_colours(colours: Tensor) -> Tensor:
        return score(torch.cat([colours, image[:, 3:].expand(len(colours), -1, -1, -1)], dim=1))

    with torch.random.fork_rng(devices=[image.device] if image.is_cuda else []):
        torch.manual_seed(0)
        values = NoiseTunnel(Saliency(of_colours)).attribute(
            image[:, :3].detach().requires_grad_(),
            nt_samples=steps or 32,
            nt_samples_batch_size=score.batch_size,
            stdevs=_NOISE * float(image.max() - image.min()),
            abs=False,
        )
    return torch.cat([values, torch.zeros_like(image[:, 3:])], dim=1)


def guided_ig(
    score: Score, image: Tensor, steps: int | None = None, fraction: float = 0.25, leeway: float = 0.02
) -> Tensor:
    """Compute guided integrated gradients (Kapishnikov et al. 2021).

    Each step moves the pixels with the smallest gradients first, `fraction` of them at a time. No pixel's progress
    deviates from the straight path by more than `leeway`. The authors' `saliency` package (0.2.1) does not
    run on NumPy 2.4.
    """
    steps = steps or 128
    start = baseline(image)
    delta = (image - start).flatten()
    length = delta.abs()
    progress, values = torch.zeros_like(delta), torch.zeros_like(delta)  # per pixel, from 0 to 1
    gradient = score.gradient(start).flatten()
    for step in range(1, steps + 1):
        target = step / steps
        moved, limit = progress.clamp(min=target - leeway), min(target + leeway, 1.0)
        remaining = float(((target - moved) * length).sum())
        order = gradient.abs().argsort(stable=True)
        for group in order[((moved < limit) & (length > 0))[order]].split(max(round(fraction * len(delta)), 1)):
            if remaining <= 0 or not len(group):
                break
            room = limit - moved[group]
            distance = float((room * length[group]).sum())
            moved[group] = limit if remaining >= distance else moved[group] + room * (remaining / distance)
            remaining -= distance
        # The gradient that chose the pixels is biased towards zero on them, so the next one counts as much.
        next_gradient = score.gradient(start + (moved * delta).view_as(image)).flatten()
        values += (moved - progress) * delta * (gradient + next_gradient) / 2
        progress, gradient = moved, next_gradient
    return values.view_as(image)
