import numpy as np
import pytest
import torch

from retinalab.errors import InputError
from retinalab.imaging.curvelet import Curvelet


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def assert_tight(transform, images, tolerance):
    coefficients = transform(images)
    energy = sum(c.abs().square().sum(dim=(-3, -2, -1)) for c in coefficients)
    torch.testing.assert_close(energy, images.square().sum(dim=(-2, -1)), rtol=tolerance, atol=0)
    torch.testing.assert_close(transform.inverse(coefficients), images, rtol=0, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-10)])
@pytest.mark.parametrize("shape", [(2, 3, 128, 128), (65, 97), (1, 33, 200), (2, 7, 5), (1, 1)])
def test_keeps_energy_and_inverts(shape, dtype, tolerance):
    assert_tight(Curvelet(*shape[-2:]), noise(*shape, dtype=dtype), tolerance)


def test_is_tight_for_any_size_scales_and_angles():
    rng = np.random.default_rng(0)
    for _ in range(40):
        height, width = rng.integers(8, 70, 2).tolist()
        scales = int(rng.integers(2, int(np.log2(min(height, width))) + 1))
        transform = Curvelet(height, width, scales, angles=4 * int(rng.integers(2, 9)))
        assert_tight(transform, noise(height, width), 1e-10)


def test_inverse_is_the_adjoint():
    transform, image = Curvelet(37, 48), noise(37, 48)
    others = [noise(*band.shape, dtype=torch.complex128) for band in transform.bands]
    product = sum((a.conj() * b).real.sum() for a, b in zip(transform(image), others, strict=True))
    torch.testing.assert_close(product, (image * transform.inverse(others)).sum())


def test_default_layout():
    transform = Curvelet(128, 128)
    wedges = [sum(len(b.angles) for b in transform.bands if b.scale == scale) for scale in (1, 2, 3, 4)]
    assert (transform.scales, wedges) == (4, [0, 8, 16, 0])
    assert Curvelet(129, 300).scales == 5
    assert not transform.state_dict()
    # Without wrapping, each of the 26 windows would take a whole image.
    assert sum(np.prod(band.shape) for band in transform.bands) < 2.5 * 128**2


@pytest.mark.parametrize(("height", "width"), [(128, 128), (97, 160)])
def test_a_line_lands_in_the_wedge_of_its_angle(height, width):
    transform = Curvelet(height, width, scales=4)
    up, right = np.meshgrid(height / 2 - np.arange(height), np.arange(width) - width / 2, indexing="ij")
    for scale in (2, 3):
        kept = [i for i, band in enumerate(transform.bands) if band.scale == scale]
        angles = np.concatenate([transform.bands[i].angles for i in kept])[:, None, None]
        distance = up * np.cos(angles) - right * np.sin(angles)
        lines = np.exp(-(distance**2) / 2 - (up**2 + right**2) / 30**2)
        coefficients = transform(torch.from_numpy(lines))
        energy = torch.cat([coefficients[i].abs().square().sum(dim=(-2, -1)) for i in kept], dim=1)
        assert energy.argmax(dim=1).tolist() == list(range(len(angles)))


def test_a_spot_lands_at_its_place_in_every_wedge():
    image = torch.zeros(96, 128)
    image[24, 80] = 1
    for band in Curvelet(96, 128)(image):
        for wedge in band.abs():
            row, column = np.unravel_index(int(wedge.argmax()), wedge.shape)
            assert abs(row - wedge.shape[0] * 24 / 96) <= 1
            assert abs(column - wedge.shape[1] * 80 / 128) <= 1


def test_gradients():
    transform, image = Curvelet(9, 12, scales=3, angles=8), noise(9, 12).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: tuple(transform(x)), image, fast_mode=True)
    assert torch.autograd.gradcheck(lambda x: transform.inverse([c * c for c in transform(x)]), image, fast_mode=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"angles": 10}, "multiple of 4"),
        ({"angles": 4}, "from 8"),
        ({"scales": 0}, "1 to 5"),
        ({"scales": 6}, "1 to 5"),
    ],
)
def test_impossible_settings(settings, message):
    with pytest.raises(InputError, match=message):
        Curvelet(32, 32, **settings)


def test_refuses_another_size():
    with pytest.raises(ValueError, match="32, 48"):
        Curvelet(32, 48)(noise(48, 32))
