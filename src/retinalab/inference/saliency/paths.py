"""The methods that take many gradients: along a path from a featureless image, or round the image."""

import torch
from torch import Tensor

from retinalab.inference.saliency.score import Score

TOLERANCE = 0.02  # of the change in score, for the sum of integrated gradients
_LEAST_CHANGE = 0.1  # in log-odds: where the score hardly changes, a share of that change is out of reach
_STEPS = (32, 128, 512)
_NOISE = 0.15  # of the input's range, as Smilkov et al. (2017) advise


def baseline(image: Tensor) -> Tensor:
    """The field of view filled with its mean colour.

    The usual black image would credit each pixel by its brightness: much to the disc, and little to a haemorrhage.
    """
    inside = (image != 0).any(dim=1, keepdim=True)
    return inside * image.sum(dim=(2, 3), keepdim=True) / inside.sum().clamp(min=1)


def shortfall(score: Score, image: Tensor, values: Tensor) -> float:
    """How far the values' sum lies from the change in score, as a share of that change."""
    with torch.no_grad():
        change = float(score(image) - score(baseline(image)))
    return abs(float(values.sum()) - change) / max(abs(change), _LEAST_CHANGE)


def integrated_gradients(score: Score, image: Tensor, steps: int | None = None) -> Tensor:
    """Sundararajan et al. (2017). Unless the steps are given, more are taken until the sum is right."""
    from captum.attr import IntegratedGradients

    for count in (steps,) if steps else _STEPS:
        values = IntegratedGradients(score).attribute(
            image, baseline(image), n_steps=count, internal_batch_size=score.batch_size
        )
        if shortfall(score, image, values) <= TOLERANCE:
            break
    return values


def smoothgrad(score: Score, image: Tensor, steps: int | None = None) -> Tensor:
    """The mean gradient over noisy copies. The noise is seeded, so an image always gets the same map."""
    from captum.attr import NoiseTunnel, Saliency

    with torch.random.fork_rng(devices=[image.device] if image.is_cuda else []):
        torch.manual_seed(0)
        return NoiseTunnel(Saliency(score)).attribute(
            image.detach().requires_grad_(),
            nt_samples=steps or 32,
            nt_samples_batch_size=score.batch_size,
            stdevs=_NOISE * float(image.max() - image.min()),
            abs=False,
        )


def guided_ig(
    score: Score, image: Tensor, steps: int | None = None, fraction: float = 0.25, leeway: float = 0.02
) -> Tensor:
    """Kapishnikov et al. (2021): each step moves the pixels of least gradient first, `fraction` of them at a time.

    No pixel strays more than `leeway` of its way from the straight path. The authors' `saliency` package
    (0.2.1) does not run on NumPy 2.4.
    """
    steps = steps or 128
    start = baseline(image)
    way = (image - start).flatten()
    length = way.abs()
    done, values = torch.zeros_like(way), torch.zeros_like(way)  # `done` is each pixel's share of its way
    gradient = score.gradient(start).flatten()
    for step in range(1, steps + 1):
        due = step / steps
        moved, limit = done.clamp(min=due - leeway), min(due + leeway, 1.0)
        owed = float(((due - moved) * length).sum())
        order = gradient.abs().argsort(stable=True)
        for group in order[((moved < limit) & (length > 0))[order]].split(max(round(fraction * len(way)), 1)):
            if owed <= 0 or not len(group):
                break
            room = limit - moved[group]
            distance = float((room * length[group]).sum())
            moved[group] = limit if owed >= distance else moved[group] + room * (owed / distance)
            owed -= distance
        # The gradient that chose the pixels is biased towards zero on them, so the next one counts as much.
        arrived = score.gradient(start + (moved * way).view_as(image)).flatten()
        values += (moved - done) * way * (gradient + arrived) / 2
        done, gradient = moved, arrived
    return values.view_as(image)
