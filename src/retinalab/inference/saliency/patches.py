"""Patch contributions: how much more each patch speaks for the output than the image's average patch does.

The features are weighted means and standard deviations of patches, so a patch's contribution is the derivative of the
output by its weight. No gradient passes through the frozen network.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from retinalab.inference.saliency.score import Score
from retinalab.models.features.view_statistics import View, ViewNetwork, pooled
from retinalab.models.features.views import disc_window


def patch_contributions(score: Score, image: Tensor) -> Tensor:
    """Return the evidence for the output in each pixel of one image, (1, 1, size, size), summed over all views."""
    layers, outputs = list[tuple[View, Tensor]](), []
    for network in score.ensemble.networks:
        assert isinstance(network.body, ViewNetwork)
        features = []
        for view in network.body.views:
            for patches, shares in network.body.patches(view, network.normalise(image)):
                gains = torch.ones_like(shares, requires_grad=True)
                features.append(pooled(patches, shares * gains / (shares * gains).sum(), view.grid))
                layers.append((view, gains))
        outputs.append(torch.cat(features, dim=1))
    slopes = torch.autograd.grad(score.of_outputs(outputs).sum(), [gains for _, gains in layers])
    maps = [_spread(slope, view, image) for (view, _), slope in zip(layers, slopes, strict=True)]
    return torch.stack(maps).sum(dim=0).relu()


def _spread(contributions: Tensor, view: View, image: Tensor) -> Tensor:
    """Draw each patch's contribution on the pixels that it covers, in proportion to the view's number of patches.

    Per pixel of the photograph, the noise of a small disc crop would outshine every lesion.
    """
    size, count = image.shape[-1], contributions.shape[-1]
    if view.frame == "field" or image.shape[1] < 4:
        return F.interpolate(contributions, (size, size), mode="bilinear") * (count / size) ** 2
    (centre,), (reach,) = disc_window(image[:, 3] / 255)
    inverse = torch.cat([torch.eye(2, device=image.device), -centre[:, None]], dim=1) / reach
    grid = F.affine_grid(inverse[None], [1, 1, size, size], align_corners=False)
    return F.grid_sample(contributions, grid, align_corners=False) * (count / size) ** 2
