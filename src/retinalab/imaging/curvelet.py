"""The fast discrete curvelet transform by wrapping (Candes, Demanet, Donoho and Ying 2006)."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from retinalab.errors import InputError
from retinalab.imaging.curvelet_windows import Tiles, tiling


class Subband(nn.Module):
    """Computes the wedges of one scale whose coefficients have the same shape.

    `scale` counts from 1, the coarsest. `angles` gives for each wedge the direction of the lines that it
    responds to, in radians in [0, pi), anticlockwise from horizontal as the image is displayed; it is empty
    at the coarsest and finest scales. `shape` is (wedges, h, w): coefficient (i, j) is centred on pixel
    (i * height / h, j * width / w).
    """

    index: Tensor
    window: Tensor

    def __init__(self, tiles: Tiles) -> None:
        super().__init__()
        self.scale, self.angles, self.shape = tiles.scale, tiles.angles, tiles.index.shape
        # Real and imaginary parts are addressed one by one, because ONNX cannot index complex tensors.
        index = 2 * torch.from_numpy(tiles.index).reshape(-1, 1) + torch.arange(2)
        window = torch.from_numpy(tiles.window).repeat_interleave(2)
        self.register_buffer("index", index.flatten(), persistent=False)
        self.register_buffer("window", window, persistent=False)

    def forward(self, spectra: Tensor) -> Tensor:
        """Map the output of `flat_spectra` to real and imaginary coefficients, (images, wedges, h, w, 2)."""
        wrapped = spectra.index_select(1, self.index).mul_(self.window.to(spectra.dtype))
        wrapped = wrapped.reshape(-1, *self.shape, 2)
        if torch.compiler.is_exporting():
            return _matmul_dft(wrapped[..., 0], wrapped[..., 1], sign=1)
        return torch.view_as_real(torch.fft.ifft2(torch.view_as_complex(wrapped), norm="ortho"))

    def add_adjoint(self, spectra: Tensor, coefficients: Tensor) -> Tensor:
        wrapped = torch.view_as_real(torch.fft.fft2(coefficients, norm="ortho")).reshape(len(spectra), -1)
        return spectra.index_add(1, self.index, wrapped * self.window.to(spectra.dtype))


def flat_spectra(images: Tensor) -> Tensor:
    """Return the FFT of real (..., height, width) images: a row each, real and imaginary parts interleaved."""
    images = images.reshape(-1, *images.shape[-2:])
    if torch.compiler.is_exporting():
        return _matmul_dft(images, torch.zeros_like(images), sign=-1).flatten(1)
    return torch.view_as_real(torch.fft.fft2(images, norm="ortho")).flatten(1)


def _matmul_dft(real: Tensor, imaginary: Tensor, sign: int) -> Tensor:
    """Compute the unitary 2-D DFT for export. ONNX Runtime's own is slow, and inexact at most lengths."""
    for n in (real.shape[-1], real.shape[-2]):
        matrix = np.exp(sign * 2j * np.pi * np.outer(range(n), range(n)) / n) / math.sqrt(n)
        cos, sin = real.new_tensor(matrix.real), real.new_tensor(matrix.imag)
        real, imaginary = (real @ cos - imaginary @ sin).mT, (real @ sin + imaginary @ cos).mT
    return torch.stack([real, imaginary], dim=-1)


class Curvelet(nn.Module):
    """The curvelet transform of real images. It is a tight frame: it keeps energy, and its adjoint inverts it.

    `angles` is the number of wedges around the second scale; it doubles at the third, the fifth and so on.
    Opposite wedges of a real image are conjugate, so one of each pair is computed and carries the energy of
    both. The finest scale is a wavelet, without direction. The image is taken to be periodic.

    The windows are float64 and follow the input's type: there is no need to cast the module.
    """

    def __init__(self, height: int, width: int, scales: int | None = None, angles: int = 16) -> None:
        super().__init__()
        if min(height, width) < 1:
            raise InputError(f"A curvelet transform needs a positive image size, not {height}x{width}.")
        if angles < 8 or angles % 4:
            raise InputError(f"Curvelet angles must be a multiple of 4, from 8 up, not {angles}. Try 16.")
        octaves = math.log2(min(height, width))
        max_scales = max(1, int(octaves))
        if scales is None:
            scales = max(1, math.ceil(octaves - 3))
        if not 1 <= scales <= max_scales:
            raise InputError(f"Choose 1 to {max_scales} curvelet scales for {height}x{width} images, not {scales}.")
        self.height, self.width, self.scales = height, width, scales
        self.bands = [Subband(tiles) for tiles in tiling(height, width, scales, angles)]
        self._bands = nn.ModuleList(self.bands)  # so that the buffers follow the module to a device

    def forward(self, images: Tensor) -> list[Tensor]:
        """Map real (..., height, width) images to a complex (..., wedges, h, w) tensor for each of `bands`."""
        if images.shape[-2:] != (self.height, self.width):
            raise ValueError(f"Expected (..., {self.height}, {self.width}), got {tuple(images.shape)}.")
        spectra, leading = flat_spectra(images), images.shape[:-2]
        return [torch.view_as_complex(band(spectra)).reshape(*leading, *band.shape) for band in self.bands]

    def inverse(self, coefficients: Sequence[Tensor]) -> Tensor:
        """Return the real images (..., height, width) whose transform is nearest to the coefficients."""
        leading = coefficients[0].shape[:-3]
        spectra = coefficients[0].real.new_zeros(math.prod(leading), 2 * self.height * self.width)
        for band, values in zip(self.bands, coefficients, strict=True):
            spectra = band.add_adjoint(spectra, values)
        spectra = torch.view_as_complex(spectra.reshape(*leading, self.height, self.width, 2))
        # Taking the real part restores the opposite wedges.
        return torch.fft.ifft2(spectra, norm="ortho").real
