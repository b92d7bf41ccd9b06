"""Masks drawn over photographs."""

import numpy as np

# Distinct under colour blindness, and from the retina's own reds and yellows.
HIT, FALSE_ALARM, MISS = (255, 255, 255), (0, 230, 255), (60, 60, 255)


def marked(picture: np.ndarray, found: np.ndarray, truth: np.ndarray | None = None) -> np.ndarray:
    """Dim an RGB image and draw the mask `found` in cyan. With `truth`, true positives are white and misses blue."""
    overlay = (picture * 0.75).astype(np.uint8)
    overlay[found] = FALSE_ALARM
    if truth is not None:
        overlay[truth] = MISS
        overlay[truth & found] = HIT
    return overlay
