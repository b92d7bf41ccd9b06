import numpy as np
import pytest
import torch
from torch.nn import functional as F

from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.models.features.layers import Layers, LayerStatistics
from retinalab.models.network import Network
from retinalab.models.networks.backbones import Timm

VIT = Timm("vit_tiny_patch16_224", pretrained=False, options={"depth": 3, "embed_dim": 24})
CNN = Timm("test_convnext", pretrained=False, mean=(0.2, 0.3, 0.4), std=(0.3, 0.2, 0.1))
IMAGES = torch.randint(256, (2, 3, 64, 64), generator=torch.Generator().manual_seed(0)).float()


def network(**parts):
    return Network(LayerStatistics(parts), Recipe(transforms=Transforms(64)), 0).eval().requires_grad_(False)


def normalised(timm):
    mean, std = torch.tensor(timm.normalisation()).view(2, 3, 1, 1)
    return (IMAGES / 255 - mean) / std


def test_tiles_give_the_mean_and_spread_of_all_their_tokens_and_later_blocks_are_dropped():
    ours = network(vit=Layers(VIT, [0, 1], tiles=2))
    vit, images = ours.body["vit"].network, normalised(VIT)
    tiles = [vit._pos_embed(vit.patch_embed(images[..., y : y + 32, x : x + 32])) for y in (0, 32) for x in (0, 32)]
    expected = []
    for block in vit.blocks:
        tiles = [block(tile) for tile in tiles]
        tokens = F.layer_norm(torch.cat([tile[:, 1:] for tile in tiles], dim=1), (24,)).numpy()
        expected += [tokens.mean(axis=1), tokens.std(axis=1)]
    assert len(vit.blocks) == 2
    np.testing.assert_allclose(ours(IMAGES), np.hstack(expected), atol=1e-4)


def test_a_grid_keeps_each_tile_in_its_place_under_the_networks_own_normalisation():
    ours = network(vit=Layers(VIT, [0]), cnn=Layers(CNN, [1], tiles=2, grid=2))
    cnn = ours.body["cnn"].network
    top_right = cnn.stages[:2](cnn.stem(normalised(CNN)[..., :32, 32:])).permute(0, 2, 3, 1)
    expected = F.layer_norm(top_right, top_right.shape[-1:]).mean(dim=(1, 2))
    np.testing.assert_allclose(ours(IMAGES)[:, 48:].unflatten(1, (-1, 2, 2))[..., 0, 1], expected, atol=1e-4)


def test_a_layer_that_the_network_lacks_is_refused():
    with pytest.raises(InputError, match=r"vit_tiny_patch16_224 cannot give its layers \[3\]"):
        network(vit=Layers(VIT, [3]))


def test_a_grid_finer_than_the_layer_is_refused():
    with pytest.raises(InputError, match="has 4 cells a side"):
        network(vit=Layers(VIT, [0], grid=5))(IMAGES)
