"""Masks drawn over photographs."""

import numpy as np

# Told apart with any colour vision, and from the retina's own reds and yellows.
HIT, FALSE_ALARM, MISS = (255, 255, 255), (0, 230, 255), (60, 60, 255)


def marked(picture: np.ndarray, found: np.ndarray, truth: np.ndarray | None = None) -> np.ndarray:
    """A dimmed RGB picture with what was found in cyan; given the truth, hits are white and misses blue."""
    overlay = (picture * 0.75).astype(np.uint8)
    overlay[found] = FALSE_ALARM
    if truth is not None:
        overlay[truth] = MISS
        overlay[truth & found] = HIT
    return overlay
