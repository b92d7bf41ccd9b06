"""From a segmenter's maps of the optic disc and cup to one outline of each, and their vertical ratio.

A map is (height, width) logits, and is above 0 on the structure.
"""

import cv2
import numpy as np

_LEAST = 1e-3  # keeps a logit whose sign is set on its side of 0


def one_region(logits: np.ndarray) -> np.ndarray:
    """Return a map of the largest connected region alone, with its holes filled. Its outline does not move."""
    count, regions, stats, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    if count < 2:
        return logits
    largest = regions == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    region = filled(largest)
    return np.where(region == (logits > 0), logits, np.where(region, np.maximum(-logits, _LEAST), -logits))


def filled(mask: np.ndarray) -> np.ndarray:
    """Return a bool mask without its holes."""
    outlines, _ = cv2.findContours(pixels := mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(pixels, outlines, -1, (1,), cv2.FILLED).view(bool)


def thickest_region(mask: np.ndarray) -> np.ndarray:
    """Return the connected region of a bool mask into which the largest circle fits."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    box, kept = np.s_[top : top + height, left : left + width], np.zeros_like(mask)
    part = np.pad(mask[box], 1).view(np.uint8)
    regions = cv2.connectedComponents(part)[1]
    kept[box] = (regions == regions.flat[cv2.distanceTransform(part, cv2.DIST_L2, 3).argmax()])[1:-1, 1:-1]
    return kept


def cup_within(cup: np.ndarray, disc: np.ndarray) -> np.ndarray:
    """Return the map of one filled cup inside a disc that is itself `one_region`."""
    return np.minimum(one_region(np.minimum(cup, disc)), disc)


def solidity(mask: np.ndarray) -> float:
    """Return the fraction of its convex hull that a bool mask fills. It must mark something."""
    hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8)))
    return float(mask.sum() / cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), hull, (1,)).sum())


def height_cut_off(disc: np.ndarray, inside: np.ndarray) -> float:
    """Estimate the fraction of a round disc's height that lies beyond the top or the bottom of the field of view.

    Both are bool masks, and the disc must mark something.
    """
    width = int(disc.sum(axis=1).max())
    gap = max(round(0.03 * width), 1)  # a model rounds its outline off just short of an edge
    beyond = np.pad(~inside, ((gap, gap), (0, 0)), constant_values=True)
    chords = np.array([(disc & edge).any(axis=0).sum() for edge in (beyond[: -2 * gap], beyond[2 * gap :])])
    return float((1 - np.sqrt(1 - np.minimum(chords / width, 1) ** 2)).sum() / 2)


def vertical_diameter(values: np.ndarray) -> float:
    """Return the longest vertical chord of a map or a bool mask, in pixels. That is the REFUGE challenge's measure.

    A map's edge lies where it crosses 0 between two pixels, so the length is not a whole number.
    """
    if values.dtype == bool:
        return float(values.sum(axis=0).max())
    padded = np.vstack([-np.abs(values[:1]), values, -np.abs(values[-1:])])
    above, size = np.maximum(padded, 0), np.abs(padded)
    return float(((above[:-1] + above[1:]) / np.maximum(size[:-1] + size[1:], 1e-30)).sum(axis=0).max())


def vertical_ratio(cup: np.ndarray, disc: np.ndarray) -> float | None:
    """Return the vertical cup-to-disc ratio of two maps or masks of one photograph, or None if there is no disc."""
    height = vertical_diameter(disc) / len(disc)
    return min(vertical_diameter(cup) / len(cup) / height, 1.0) if height else None
