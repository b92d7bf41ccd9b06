"""EMD-signal's one-dimensional decomposition, applied to rows and columns: a slow reference engine."""

import numpy as np


def row_modes(image: np.ndarray, max_modes: int) -> np.ndarray:
    """Return each row's modes, (max_modes, height, width), zero where a row has fewer."""
    from PyEMD import EMD

    modes = np.zeros((max_modes, *image.shape), np.float32)
    engine = EMD()
    for index, row in enumerate(image.astype(np.float64)):
        if len(row) > 2 and np.ptp(row) > 0:
            with np.errstate(divide="ignore", invalid="ignore"):
                engine.emd(row, max_imf=max_modes)
            found = engine.get_imfs_and_residue()[0][:max_modes]
            modes[: len(found), index] = found
    return modes


def line_modes(image: np.ndarray, inside: np.ndarray, max_modes: int) -> list[np.ndarray]:
    """Average the row-wise and column-wise modes, since either alone misses vessels along its lines."""
    modes = (row_modes(image, max_modes) + row_modes(image.T, max_modes).transpose(0, 2, 1)) / 2
    return [mode for mode in modes if mode[inside].any()]
