import pytest
import timm
import torch
from safetensors.torch import save_file

from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.methods.optimizer import OptimizerConfig
from retinalab.models.network import Network
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.lightcnn import MaxFeatureMap
from retinalab.models.networks.unet import Tiled, Unet

SMALL = {"embed_dim": 32, "depth": 3, "num_heads": 2}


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
