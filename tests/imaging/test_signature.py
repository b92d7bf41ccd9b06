import numpy as np
import pytest
from PIL import Image

from retinalab.data.phantoms.fundus import draw_fundus
from retinalab.imaging.capture import Photograph
from retinalab.imaging.signature import lookalikes, signature


def test_a_resized_copy_is_known_but_not_the_fellow_eye(tmp_path):
    eyes = [Image.fromarray(draw_fundus(seed, eye, size=256).image) for seed in range(4) for eye in ("left", "right")]
    eyes.append(eyes[2].resize((200, 160)).crop((10, 0, 200, 160)))
    for n, eye in enumerate(eyes):
        eye.save(tmp_path / f"{n}.jpg", quality=70)
    assert lookalikes(np.array([signature(Photograph(tmp_path / f"{n}.jpg")) for n in range(9)])).tolist() == [[2, 8]]


@pytest.mark.parametrize("count", [300, 5000])
def test_planted_pairs_are_found_with_and_without_hashing(count):
    random = np.random.default_rng(0)
    signatures = random.normal(0, 30, (count, 1024))
    signatures[-100:] = signatures[:100] + random.normal(0, 13, (100, 1024))
    assert lookalikes(signatures.clip(-127, 127).astype(np.int8)).tolist() == [[n, count - 100 + n] for n in range(100)]
