"""Random changes that imitate another fundus camera, for training."""

import cv2
import numpy as np

_LEVELS = np.arange(256, dtype=np.float32) / 255


def other_camera(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return an image as another camera might have taken it.

    Cameras differ in each channel's gain and tone curve, and many saturate red or record little blue. Focus, haze,
    uneven light and noise differ between photographs.

    Args:
        image: (height, width, channels) uint8. Pixels that are 0 lie outside the field of view, and stay 0.
        random: The source of every choice.
    """
    height, width, channels = image.shape
    gamma = np.exp(random.uniform(-0.4, 0.5) + random.uniform(-0.25, 0.25, channels))
    gain = np.full(channels, np.exp(random.uniform(-0.3, 0.15) + random.uniform(-0.15, 0.15, channels)))
    if channels == 3:
        gain *= np.array([random.uniform(1, 1.35), 1, random.uniform(0.1, 1)])
    haze = 0.4 * random.random() ** 2
    curves = (1 - haze) * gain * _LEVELS[:, None] ** gamma + haze * gain * random.uniform(0.3, 0.8, channels)
    changed: np.ndarray = cv2.LUT(image, (255 * curves[None]).astype(np.float32)).reshape(image.shape)

    light = cv2.resize(
        random.uniform(0.85, 1.15, (3, 3)).astype(np.float32), (width, height), None, 0, 0, cv2.INTER_CUBIC
    )
    blurred = cv2.GaussianBlur(changed, (0, 0), random.uniform(0.5, 1.8)).reshape(image.shape)
    changed += np.float32(random.uniform(-0.5, 1)) * (blurred - changed)  # below 0, this sharpens
    changed *= light[..., None]
    changed += np.float32(3 * random.random() ** 2) * random.standard_normal(image.shape, np.float32)
    return changed.clip(1, 255).astype(np.uint8) * (image[..., :1] > 0)
