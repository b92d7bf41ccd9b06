"""A random change of the optic cup's size, for training.

Screening sets have few large cups, so a network learns to expect a wide rim and underestimates advanced glaucoma.
"""

import cv2
import numpy as np

_RAYS = 64
_THINNEST = 0.15  # of the rim's width


def resize_cup(image: np.ndarray, masks: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Stretch the cup towards the disc's edge, or shrink it a little. The edge and all beyond it stay in place.

    Args:
        image: (height, width, channels).
        masks: (height, width, structures) from 0 to 255. The largest is the disc, and the smallest the cup.
        random: The source of every choice.

    Returns:
        The image and the masks after the same warp; unchanged, if there is no cup.
    """
    areas = np.count_nonzero(masks, axis=(0, 1))
    if not 0 < areas.min() < areas.max():
        return image, masks
    cup, disc = (masks[..., place] / np.float32(255) for place in (areas.argmin(), areas.argmax()))
    moments = cv2.moments(cup)
    centre, reach = (moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]), max(cup.shape)
    inner, outer = (
        cv2.warpPolar(each, (reach, _RAYS), centre, reach, cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS).sum(axis=1)
        for each in (cup, disc)
    )
    outer = np.maximum(outer, inner + 1)

    # The rim is lost unevenly, as in notching.
    angles = np.arange(_RAYS) * 2 * np.pi / _RAYS
    uneven = sum(random.uniform(0, 0.15) * np.cos(k * angles + random.uniform(0, 2 * np.pi)) for k in (1, 2))
    lost = np.minimum(random.uniform(-0.25, 0.75) + uneven, 1 - _THINNEST)
    moved = (inner + lost * (outer - inner)).clip(0.7 * inner, 2 * inner)

    y, x = np.indices(cup.shape, np.float32)
    radius, angle = cv2.cartToPolar(x - np.float32(centre[0]), y - np.float32(centre[1]))
    inner, outer, moved = (np.interp(angle, angles, each, period=2 * np.pi) for each in (inner, outer, moved))
    on_rim = inner + (radius - moved) * (outer - inner) / np.maximum(outer - moved, 1e-3)
    source = np.select([radius < moved, radius < outer], [radius * inner / np.maximum(moved, 1e-3), on_rim], radius)
    across, down = cv2.polarToCart(source.astype(np.float32), angle)
    maps = across + np.float32(centre[0]), down + np.float32(centre[1])
    image, masks = (cv2.remap(each, *maps, cv2.INTER_LINEAR).reshape(each.shape) for each in (image, masks))
    return image, masks
