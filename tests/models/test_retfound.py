"""RETFound's variants on small stand-in checkpoints, against the steps that their authors describe."""

import argparse
import os
import shutil

import pandas as pd
import pytest
import timm
import torch
import yaml
from torch.nn import functional as F

from commands import metrics_of, retinalab, tiny
from retinalab.configuration.composing import composed
from retinalab.errors import InputError
from retinalab.files import read_json, write_json
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.inference.saved import load_model, save_model
from retinalab.methods.optimizer import OptimizerConfig
from retinalab.models.features.fixed import Backbone
from retinalab.models.network import FrozenNetwork, Model, Network
from retinalab.models.networks.retfound import Retfound
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme

SMALL = {"embed_dim": 32, "depth": 3, "num_heads": 2}
MAE, DINOV2, GREEN = "vit_large_patch16_224", "vit_large_patch14_dinov2", "vit_small_patch14_reg4_dinov2"
IMAGENET = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)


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


def random_vit(name, **options):
    """A ViT whose norms and layer scales are all far from their initial values."""
    torch.manual_seed(0)
    vit = timm.create_model(name, **SMALL, **{"num_classes": 0} | options).eval().requires_grad_(False)
    for tensor in vit.parameters():
        tensor.normal_(0, 0.05 if tensor.ndim == 4 else 0.5)
    return vit


def as_teacher(vit):
    tensors = vit.state_dict().items()
    teacher = {f"backbone.{k}".replace("mlp.fc1", "mlp.w12").replace("mlp.fc2", "mlp.w3"): v for k, v in tensors}
    return {"teacher": teacher | dict.fromkeys(("backbone.mask_token", "dino_head.w", "ibot_head.w"), torch.ones(2))}


def frozen(path, content, size, **settings):
    torch.save(content, path)
    return FrozenNetwork(Backbone(Retfound(str(path), options=SMALL), **settings), Recipe(transforms=Transforms(size)))


def last_tokens(vit, images):
    """The last block's output, with the positions resized bicubically and without antialiasing."""
    patches = vit.patch_embed.proj((images / 255 - IMAGENET[0]) / IMAGENET[1])
    grid = vit.pos_embed[:, 1:].mT.unflatten(2, vit.patch_embed.grid_size)
    patches = (patches + F.interpolate(grid, patches.shape[2:], mode="bicubic")).flatten(2).mT
    return vit.blocks(torch.cat([(vit.cls_token + vit.pos_embed[:, :1]).expand(len(images), 1, -1), patches], dim=1))


def standardised(features):
    return (features - features.mean(1, keepdim=True)) / (features.var(1, keepdim=True, correction=0) + 1e-6).sqrt()


def assert_features(network, expected):
    torch.testing.assert_close(network(network.example()), expected(network.example()), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("size", [96, 224, 256])
def test_mae_features_are_the_normed_mean_patch_token(tmp_path, size):
    vit = random_vit(MAE)
    network = frozen(tmp_path / "w.pth", {"model": vit.state_dict()}, size)
    assert_features(network, lambda images: standardised(last_tokens(vit, images)[:, 1:].mean(1)))


def test_a_fine_tuned_mae_keeps_its_own_last_norm(tmp_path):
    vit = random_vit(MAE, global_pool="avg", num_classes=5)
    network = frozen(tmp_path / "w.pth", {"model": vit.state_dict()}, 96)
    assert_features(network, lambda images: vit.fc_norm(last_tokens(vit, images)[:, 1:].mean(1)))


@pytest.mark.parametrize("fine_tuned", [False, True])
def test_dinov2_is_pooled_by_patches_for_features_and_by_class_token_for_fine_tuning(tmp_path, fine_tuned):
    vit = random_vit(DINOV2, num_classes=7, img_size=224) if fine_tuned else random_vit(DINOV2)
    content = {"model": vit.state_dict(), "epoch": 9, "args": argparse.Namespace()} if fine_tuned else as_teacher(vit)
    network = frozen(tmp_path / "w.pth", content, 98)
    assert_features(network, lambda images: standardised(vit.norm(last_tokens(vit, images))[:, 1:].mean(1)))
    classifier, images = built(tmp_path / "c.pth", content, 98, **SMALL), network.example()
    torch.testing.assert_close(classifier.embed(images), vit.norm(last_tokens(vit, images))[:, 0], atol=1e-3, rtol=1e-3)


def test_green_is_the_mean_of_its_normed_patch_tokens(tmp_path):
    vit = random_vit(GREEN, img_size=392)
    vit.global_pool = "avg"
    network = frozen(tmp_path / "w.pth", vit.state_dict(), 392)
    assert_features(network, lambda images: vit(images / 127.5 - 1))
    classifier, images = built(tmp_path / "c.pth", vit.state_dict(), 392, **SMALL), network.example()
    torch.testing.assert_close(classifier.embed(images), network(images))


def test_a_saved_model_keeps_its_pooling_and_one_that_names_none_has_the_first_releases(tmp_path):
    vit = random_vit(MAE)
    network = frozen(tmp_path / "w.pth", {"model": vit.state_dict()}, 96)
    save_model(tmp_path / "fold_0", Model(network, []), Classes(LabelScheme.of("", "a", "b")))
    assert_features(load_model(tmp_path / "fold_0")[0].network, network)

    description = read_json(tmp_path / "fold_0/model.json")
    del description["network"]["arguments"]["pooling"]
    write_json(tmp_path / "fold_0/model.json", description)
    tokens = last_tokens(vit, network.example())
    both = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)
    assert_features(load_model(tmp_path / "fold_0")[0].network, lambda _: both)
    assert_features(frozen(tmp_path / "c.pth", vit.state_dict(), 96, pooling="class_and_mean"), lambda _: both)


@pytest.mark.parametrize(
    ("choice", "key"), [(["model=retfound"], "model"), (["model=probe", "features=retfound"], "features")]
)
def test_greens_file_brings_its_size_unless_one_is_chosen(tmp_path, choice, key):
    for name, network, chosen, size in (("a, b", GREEN, [], 392), ("c", MAE, [], 224), ("d", GREEN, [98], 98)):
        torch.save(random_vit(network, img_size=112).state_dict(), file := tmp_path / f"{name}.pth")
        settings = [*choice, f"{key}.network.weights={file}", *(f"transforms.size={each}" for each in chosen)]
        with composed("config", settings) as job:
            assert job.config.transforms.size == size


def test_green_is_fine_tuned_under_its_own_name(tmp_path):
    torch.save(random_vit(GREEN, img_size=392).state_dict(), file := tmp_path / "w.pth")
    options = [f"+model.network.options.{name}={value}" for name, value in SMALL.items()]
    settings = tiny("model=retfound", f"model.network.weights={file}", *options, "report.images=false")
    retinalab("train", *settings, f"hydra.run.dir={tmp_path}/run")
    assert metrics_of(tmp_path / "run")["model"] == "RETFound-Green"
    assert load_model(tmp_path / "run/fold_0")[0].network.spec.mean == (0.5, 0.5, 0.5)


def test_a_run_of_the_first_release_goes_on_with_the_features_that_it_began_with(tmp_path):
    torch.save(as_teacher(random_vit(DINOV2)), file := tmp_path / "w.pth")
    options = [f"+features.network.options.{name}={value}" for name, value in SMALL.items()]
    settings = tiny("model=logreg", "features=retfound", f"features.network.weights={file}", *options)
    settings += ["model.calibrate=false", "report.images=false", f"hydra.run.dir={(run := tmp_path / 'run')}"]
    retinalab("train", *settings, "features.pooling=class_and_mean", "features.network.antialias=true")
    before = pd.read_csv(run / "val_predictions.csv").p_referable

    config = yaml.safe_load((run / "config.yaml").read_text())
    for features in (config["features"], config["model"]["features"]):
        features["network"]["_target_"] = "retinalab.models.retfound.Retfound"
        del features["pooling"], features["network"]["antialias"]
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    write_json(run / "run.json", read_json(run / "run.json") | {"format": 1})
    shutil.rmtree(run / "fold_0")
    retinalab("train", *settings, "resume=true")
    assert before.nunique() > 1
    assert pd.read_csv(run / "val_predictions.csv").p_referable.equals(before)
    assert read_json(run / "fold_0/model.json")["network"]["arguments"]["pooling"] == "class_and_mean"
