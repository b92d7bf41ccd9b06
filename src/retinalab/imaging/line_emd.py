"""EMD-signal's one-dimensional decomposition, applied to rows and columns: a slow reference engine."""

import numpy as np


def row_modes(image: np.ndarray, most: int) -> np.ndarray:
    """(most, height, width): each row's modes, zero where a row has fewer."""
    from PyEMD import EMD

    modes = np.zeros((most, *image.shape), np.float32)
    engine = EMD()
    for index, row in enumerate(image.astype(np.float64)):
        if len(row) > 2 and np.ptp(row) > 0:
            with np.errstate(divide="ignore", invalid="ignore"):
                engine.emd(row, max_imf=most)
            found = engine.get_imfs_and_residue()[0][:most]
            modes[: len(found), index] = found
    return modes


def line_modes(image: np.ndarray, inside: np.ndarray, most: int) -> list[np.ndarray]:
    """The mean of the row-wise and column-wise modes; either alone is blind to vessels along its lines."""
    modes = (row_modes(image, most) + row_modes(image.T, most).transpose(0, 2, 1)) / 2
    return [mode for mode in modes if mode[inside].any()]
