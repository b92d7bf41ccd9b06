import argparse
import os

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn import functional as F

from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.methods.optimizer import OptimizerConfig
from retinalab.models.network import Network
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.lightcnn import MaxFeatureMap
from retinalab.models.networks.retfound import Retfound
from retinalab.models.networks.unet import Tiled, Unet

SMALL = {"embed_dim": 32, "depth": 3, "num_heads": 2}


def mae_checkpoint(**options):
    """Keys as in RETFound's files, with the decoder and the pickled arguments."""
    encoder = timm.create_model("vit_large_patch16_224", num_classes=0, **options).state_dict()
    encoder = {name: torch.empty_like(tensor).uniform_(-0.02, 0.02) for name, tensor in encoder.items()}
    decoder = {name: torch.ones(2) for name in ("mask_token", "decoder_pos_embed", "decoder_blocks.0.norm1.weight")}
    return encoder, {"model": encoder | decoder, "args": argparse.Namespace(lr=1e-3), "epoch": 799}


def built(path, content, size=224, **options):
    torch.save(content, path)
    return Network(Retfound(str(path), options=options), Recipe(transforms=Transforms(size)), 5)


def test_an_mae_checkpoint_loads_whole_and_trains(tmp_path):
    encoder, content = mae_checkpoint(**SMALL)
    network = built(tmp_path / "w.pth", content, **SMALL)
    loaded = network.body.state_dict()
    assert {name.partition(".")[0] for name in set(loaded) ^ set(encoder)} == {"norm", "fc_norm", "head"}
    assert all(torch.equal(loaded[name], encoder[name]) for name in set(loaded) & set(encoder))
    assert network.spec.mean == (0.485, 0.456, 0.406)
    assert str(tmp_path) not in repr(network.spec)


@pytest.mark.full_size
def test_a_full_size_checkpoint_loads_and_vit_large_takes_a_step(tmp_path):
    encoder, content = mae_checkpoint()
    assert len(encoder) == 294
    network = built(tmp_path / "w.pth", content)
    (tmp_path / "w.pth").unlink()
    assert all(
        torch.equal(tensor, encoder[name]) for name, tensor in network.body.state_dict().items() if name in encoder
    )
    optimising = OptimizerConfig(layer_decay=0.65, checkpointing=True)
    optimising.adapt(network.body)
    F.cross_entropy(network(torch.rand(1, 3, 224, 224) * 255), torch.tensor([2])).backward()
    optimising.build(network.body, fused=True).step()
    assert not torch.equal(network.body.blocks[0].mlp.fc1.weight, encoder["blocks.0.mlp.fc1.weight"])


def test_a_dinov2_checkpoint_loads_at_another_size(tmp_path):
    encoder = timm.create_model("vit_large_patch14_dinov2", num_classes=0, **SMALL).state_dict()
    teacher = {
        f"backbone.{k}".replace("mlp.fc1", "mlp.w12").replace("mlp.fc2", "mlp.w3"): v for k, v in encoder.items()
    }
    teacher |= {name: torch.ones(2) for name in ("backbone.mask_token", "dino_head.mlp.0.weight", "ibot_head.w")}
    network = built(tmp_path / "w.pth", {"teacher": teacher}, 100, **SMALL)
    loaded = network.body.state_dict()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in encoder.items() if name != "pos_embed")
    grid = encoder["pos_embed"][:, 1:].reshape(1, 37, 37, -1).permute(0, 3, 1, 2)
    resized = F.interpolate(grid, (7, 7), mode="bicubic", antialias=True).flatten(2).mT
    torch.testing.assert_close(loaded["pos_embed"][:, 1:], resized)
    assert network(torch.zeros(1, 3, 100, 100)).shape == (1, 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("blocks.1.attn.qkv.bias"), r"lacks blocks\.1\.attn\.qkv\.bias"),
        (lambda weights: weights.update(extra=torch.ones(1)), "unknown tensors extra"),
        (lambda weights: weights.update(cls_token=torch.ones(1)), "wrong shape for cls_token"),
    ],
)
def test_a_checkpoint_with_any_gap_is_refused(tmp_path, change, message):
    _, content = mae_checkpoint(**SMALL)
    change(content["model"])
    with pytest.raises(InputError, match=message):
        built(tmp_path / "w.pth", content, **SMALL)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="safely"):
        built(tmp_path / "w.pth", mae_checkpoint(**SMALL)[1] | {"args": Trap()}, **SMALL)
    assert not (tmp_path / "ran").exists()


def test_without_access_the_error_says_how_to_get_it():
    with pytest.raises(InputError, match=r"gated.*huggingface\.co/YukunZhou.*model=dinov2"):
        Retfound("RETFound_mae_shanghai").spec()


def test_layer_decay_warm_up_and_weight_decay_reach_the_optimiser():
    vit = timm.create_model("vit_tiny_patch16_224", global_pool="avg", **SMALL)
    optimising = OptimizerConfig(lr=1.0, layer_decay=0.5, warmup=0.2, weight_decay=0.05)
    optimiser = optimising.build(vit)

    def setting(name, key):
        wanted = vit.get_parameter(name)
        return next(group[key] for group in optimiser.param_groups if any(p is wanted for p in group["params"]))

    names = ["head.weight", "fc_norm.weight", "blocks.2.mlp.fc1.weight", "blocks.0.mlp.fc1.weight", "pos_embed"]
    scheduler, factors = optimising.scheduler(optimiser, 10), []
    for _ in range(10):
        factors.append(setting("head.weight", "lr"))
        assert [setting(name, "lr") / factors[-1] for name in names] == pytest.approx([1, 1, 0.5, 0.125, 0.0625])
        optimiser.step()
        scheduler.step()
    assert factors[:2] == pytest.approx([0.25, 0.75]) and factors[2:] == sorted(factors[2:], reverse=True)
    assert factors[5] + factors[6] == pytest.approx(1) and factors[-1] < 0.01 < 0.99 < factors[2]
    assert [setting(name, "weight_decay") for name in names] == [0.05, 0, 0.05, 0.05, 0]


@pytest.mark.parametrize(
    ("name", "options", "trained"),
    [
        ("vit_tiny_patch16_224", SMALL, ("blocks.1.", "blocks.2.", "norm.", "head.")),
        ("resnet18", {}, ("layer4.", "fc.")),
    ],
)
def test_all_but_the_last_blocks_can_be_frozen(name, options, trained):
    body = timm.create_model(name, **options)
    OptimizerConfig(train_blocks=2).adapt(body)
    assert all(parameter.requires_grad == key.startswith(trained) for key, parameter in body.named_parameters())
    assert name != "resnet18" or (body.layer4[0].bn1.training and not body.bn1.training)


@pytest.mark.parametrize(("name", "mean"), [("resnet18.a1_in1k", 0.485), ("vit_tiny_patch16_224.augreg_in21k", 0.5)])
def test_each_backbone_gets_its_own_normalisation_also_from_grey(name, mean):
    network = Network(Timm(name, pretrained=False), Recipe(transforms=Transforms(32, colour="grey")), 2)
    normalised = network.normalise(torch.full((1, 1, 32, 32), 255 * mean))
    assert normalised.shape[1] == 3
    assert float(normalised[0, 0].abs().max()) < 1e-5


def test_random_weights_never_stand_in_for_pretrained_ones():
    with pytest.raises(InputError, match="with its weights"):
        Timm("resnet10t.c3_in1k").build(2, 3, 64)


def test_the_unets_encoder_gets_the_pretrained_weights(tmp_path):
    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, tmp_path / "w.safetensors")
    unet = Unet(Timm("resnet18.a1_in1k", weights=str(tmp_path / "w.safetensors"))).build(1, 3, 64)
    assert torch.equal(unet.network.encoder.model.layer3[1].conv2.weight, weights["layer3.1.conv2.weight"])


def test_tiles_join_without_seams():
    convolution, image = torch.nn.Conv2d(3, 1, 9, padding=4), torch.rand(1, 3, 160, 224)
    torch.testing.assert_close(Tiled(convolution, 64)(image), convolution(image))
    assert Tiled(convolution, 64)(image[..., :70, :131]).shape == (1, 1, 70, 131)


def test_max_feature_map():
    x = torch.randn(2, 6, 3, 3)
    torch.testing.assert_close(MaxFeatureMap()(x), torch.maximum(x[:, :3], x[:, 3:]))
