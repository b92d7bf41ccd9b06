"""Starting weights load whole or not at all."""

import argparse
import re
from functools import cache
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.models import _builder

from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.inference.saved import save_model
from retinalab.models.features.fixed import Backbone
from retinalab.models.features.layers import Layers, LayerStatistics
from retinalab.models.network import FrozenNetwork, Model, Network
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.retfound import Retfound
from retinalab.models.networks.unet import Unet
from retinalab.models.networks.weights import read_weights
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme

CNN, VIT = "test_resnet", "test_vit"
SMALL = {"embed_dim": 32, "depth": 2, "num_heads": 2}
USES = {
    "classifier": lambda network: (network, 2),
    "backbone": lambda network: (Backbone(network), 0),
    "layers": lambda network: (LayerStatistics({"part": Layers(network, [1])}), 0),
    "unet": lambda network: (Unet(network, (8, 8, 8)), 1),
}


@cache
def weights(name, seed=0, **options):
    """Tensors that all differ from a new network's, the norms' included."""
    torch.manual_seed(seed)
    tensors = timm.create_model(name, **options).state_dict()
    return {key: torch.rand_like(tensor) if tensor.is_floating_point() else tensor for key, tensor in tensors.items()}


def under(prefix, tensors):
    return {prefix + key: tensor for key, tensor in tensors.items()}


def written(folder, content):
    torch.save(content, folder / "w.pth")
    return str(folder / "w.pth")


def network_for(use, name, file, **options):
    architecture, outputs = USES[use](Timm(name, weights=str(file), options=options))
    recipe = Recipe(transforms=Transforms(64))
    return Network(architecture, recipe, outputs) if outputs else FrozenNetwork(architecture, recipe)


def assert_loaded(network, tensors, but=("fc.", "head.")):
    assert all(
        torch.equal(tensor, tensors[key]) for key, tensor in network.state_dict().items() if not key.startswith(but)
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tensors: tensors,
        lambda tensors: {"state_dict": under("module.", tensors), "epoch": 3, "args": argparse.Namespace(lr=1)},
        lambda tensors: {"model": under("_orig_mod.", tensors), "optimizer": {"state": {0: {"step": torch.ones(1)}}}},
        lambda tensors: {"net": under("backbone.", tensors) | {"projector.weight": torch.ones(2)}},
        lambda tensors: {"student": weights(CNN, 1), "teacher": tensors},
        lambda tensors: {"model": weights(CNN, 1), "model_ema": tensors},
        lambda tensors: {key: tensor for key, tensor in tensors.items() if "fc." not in key and "tracked" not in key},
    ],
)
def test_the_usual_wrappers_load_whole(tmp_path, wrap):
    assert_loaded(Timm(CNN, weights=written(tmp_path, wrap(weights(CNN)))).build(2, 3, 64), weights(CNN))


def test_a_checkpoints_best_score_and_paths_do_not_block_it(tmp_path):
    extras = {"best": np.float64(0.9), "epoch": np.int64(3), "args": argparse.Namespace(out=Path("runs"))}
    torch.save({"model": {"w": torch.ones(2)}, **extras}, tmp_path / "w.pth")
    assert list(read_weights(tmp_path / "w.pth")) == ["model.w"]


@pytest.mark.parametrize("path_class", ["pathlib\nWindowsPath", "pathlib\nPosixPath", "pathlib._local\nPosixPath"])
def test_a_checkpoint_from_another_system_python_or_numpy_loads(tmp_path, path_class):
    content = {"w": torch.ones(2), "best": np.float64(0.9), "out": PurePosixPath("runs")}
    torch.save(content, tmp_path / "ours.pth")
    with ZipFile(tmp_path / "ours.pth") as ours, ZipFile(tmp_path / "w.pth", "w") as theirs:
        for name in ours.namelist():
            data = ours.read(name)
            if name.endswith("data.pkl"):
                data, count = re.subn(rb"pathlib[\w.]*\nPurePosixPath", path_class.encode(), data)
                assert count == data.count(b"numpy._core.") == 1
            theirs.writestr(name, data.replace(b"numpy._core.", b"numpy.core."))
    assert list(read_weights(tmp_path / "w.pth")) == ["w"]


def test_files_are_told_by_content(tmp_path):
    save_file(weights(CNN), tmp_path / "a.bin")
    assert_loaded(Timm(CNN, weights=str(tmp_path / "a.bin")).build(2, 3, 64), weights(CNN))
    torch.save(weights(CNN), tmp_path / "b.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"PyTorch before 1\.6"):
        read_weights(tmp_path / "b.pth")


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: weights(VIT), r"does not fit test_resnet: it lacks conv1\.0\.weight.*unknown tensors"),
        (lambda: {k: v for k, v in weights(CNN).items() if k != "bn1.running_var"}, r"lacks bn1\.running_var\."),
        (lambda: weights(CNN) | {"bn1.bias": torch.ones(3)}, r"wrong shape for bn1\.bias"),
        (lambda: weights(CNN) | {"layer1.1.bn1.bias": torch.ones(3)}, r"unknown tensors layer1\.1\.bn1\.bias"),
        (lambda: {"query": weights(CNN), "key": weights(CNN, 1)}, "more than once"),
        (lambda: {"epoch": 3}, "lacks"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_keys_that_differ(tmp_path, use, content, message):
    with pytest.raises(InputError, match=message):
        network_for(use, CNN, written(tmp_path, content()))


@pytest.mark.parametrize("suffix", ["pth", "safetensors"])
def test_a_cut_off_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"w.{suffix}"
    (torch.save if suffix == "pth" else save_file)(weights(CNN), path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="is damaged"):
        network_for("classifier", CNN, path)


def test_timms_key_conversion_and_the_resizing_of_positions_apply(tmp_path):
    name = "vit_small_patch14_reg4_dinov2"
    ours = weights(name, **SMALL)
    theirs = {key.replace("reg_token", "register_tokens"): tensor for key, tensor in ours.items()}
    theirs |= {"mask_token": torch.ones(1), "pos_embed": torch.cat([torch.zeros(1, 1, 32), ours["pos_embed"]], dim=1)}
    network = Timm(name, weights=written(tmp_path, {"model": under("module.", theirs)}), options=SMALL).build(2, 3, 56)
    assert_loaded(network, ours, but=("head.", "pos_embed"))
    assert network.pos_embed.shape[1] == 16
    assert float(network.pos_embed.detach().mean()) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("source", "use"), [*((use, use) for use in USES), ("classifier", "unet"), ("backbone", "layers")]
)
@pytest.mark.parametrize("name", [CNN, "test_efficientnet"])
def test_a_runs_own_file_loads_where_it_holds_the_backbone(tmp_path, name, source, use):
    file = written(tmp_path, weights(name))
    save_model(tmp_path / "fold_0", Model(network_for(source, name, file), []), Classes(LabelScheme.of("", "a", "b")))
    own = tmp_path / ("features.safetensors" if source in ("backbone", "layers") else "fold_0/model.safetensors")
    built = []
    for path in (file, own):
        torch.manual_seed(0)  # for the new head or decoder
        built.append(network_for(use, name, path))
    assert_loaded(built[0], built[1].state_dict(), but=())
    first = next(iter(weights(name).values()))
    assert any(torch.equal(tensor, first) for tensor in built[1].state_dict().values())


def test_a_runs_file_that_holds_only_the_first_layers_is_no_whole_backbone(tmp_path):
    network = network_for("layers", CNN, written(tmp_path, weights(CNN)))
    save_model(tmp_path / "fold_0", Model(network, []), Classes(LabelScheme.of("", "a", "b")))
    with pytest.raises(InputError, match="lacks"):
        network_for("classifier", CNN, tmp_path / "features.safetensors")


@pytest.mark.parametrize("name", ["vit_large_patch16_224", "vit_large_patch14_dinov2"])
def test_retfound_tells_its_architecture_from_the_tensors(tmp_path, name):
    tensors = weights(name, **SMALL)
    save_file(under("network.body.", tensors), tmp_path / "w.safetensors")
    network = Retfound(str(tmp_path / "w.safetensors"), options=SMALL).build(2, 3, 224)
    assert_loaded(network, tensors, but=("head.", "fc_norm.", "pos_embed"))


def test_published_weights_must_fill_the_network_too(monkeypatch):
    monkeypatch.setattr(_builder, "load_state_dict_from_hf", lambda *_, **__: dict(weights(VIT)))
    assert_loaded(Timm(VIT).build(2, 3, 160), weights(VIT))
    with pytest.raises(InputError, match=r"published weights of test_vit lack blocks\.6\."):
        Timm(VIT, options={"depth": 7}).build(2, 3, 160)
