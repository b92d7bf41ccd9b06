"""Devices, precisions and kernels, with PyTorch's default arithmetic as the oracle."""

import json
import os
import time
from functools import partial
from types import SimpleNamespace

import joblib
import pytest
import timm
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import retinalab as package
from commands import refusal, retinalab, tiny
from families import FAMILIES, SVM, UNET, raw_folder
from inference.made import RECIPE, random_model, run_of, saved
from retinalab.data.batches import Batch
from retinalab.errors import InputError
from retinalab.imaging.source import Source
from retinalab.inference import batching
from retinalab.inference.arithmetic import full_precision, set_tf32, switches_kept
from retinalab.inference.backend import Backend
from retinalab.inference.cpu_kernels import attention
from retinalab.inference.devices import sweep_slot
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.inputs import Item
from retinalab.inference.preprocessed_image import PreprocessedImage, PreprocessedSample
from retinalab.inference.samples import by_image
from retinalab.methods.label_modules import ClassificationModule
from retinalab.methods.segmentation import SegmentationModule
from retinalab.models import network as networks
from retinalab.models.networks.lightcnn import LightCnn
from retinalab.training.devices import TrainerFactory
from retinalab.training.distributed import World

CPU = torch.device("cpu")
NETWORKS = {
    "vit with few tokens": (partial(timm.create_model, "test_vit", img_size=64), 64),
    "vit with many tokens": (partial(timm.create_model, "test_vit", img_size=384), 384),
    "convnext": (partial(timm.create_model, "test_convnext"), 64),
    "swin": (partial(timm.create_model, "swin_tiny_patch4_window7_224", depths=(2,), num_heads=(3,), img_size=56), 56),
    "lightcnn of an odd size": (partial(LightCnn().build, 4, 3, 76), 76),
}


@pytest.mark.parametrize(("precision", "tolerance"), [("32-true", 1e-5), ("bf16-mixed", 0.03)])
@pytest.mark.parametrize("name", NETWORKS)
def test_the_fast_kernels_agree_with_pytorchs(name, precision, tolerance):
    torch.manual_seed(0)
    make, side = NETWORKS[name]
    network, images, backend = make().eval(), torch.randn(2, 3, side, side), Backend(CPU, precision, exact=False)
    with torch.no_grad():
        for _ in range(2):  # the second time with other weights, whose packed copies must not be stale
            expected = network(images)
            assert (backend.run(network, images) - expected).norm() < tolerance * expected.norm()
            for weight in network.parameters():
                weight.add_(0.02 * torch.randn_like(weight))


@pytest.mark.parametrize("shape", [(2, 3, 17, 8), (1, 3, 800, 16)])
def test_attention_by_heads_agrees_with_pytorchs_on_any_processor(shape):
    tensors = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)).bfloat16()
    expected = torch.nn.functional.scaled_dot_product_attention(*tensors.float())
    assert (attention(*tensors) - expected).norm() < 0.02 * expected.norm()
    assert attention(*tensors, is_causal=True) is None


@pytest.fixture
def old_driver(monkeypatch):
    def fail():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "init", fail)


def test_an_unusable_gpu_stops_a_run_unless_the_cpu_is_asked_for(old_driver, tmp_path):
    text = refusal("train", *tiny("trainer.accelerator=auto"), f"hydra.run.dir={tmp_path}")
    assert "driver on your system is too old" in text
    assert "trainer.accelerator=cpu" in text
    retinalab("train", *tiny("trainer.precision=32-true", "report.images=false"), f"hydra.run.dir={tmp_path}")
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["device"], record["precision"]) == ("cpu", "32-true")


def test_prediction_says_that_it_passes_over_an_unusable_gpu(old_driver, trained, capsys, tmp_path):
    retinalab("predict", trained(), next(raw_folder(trained()).glob("p0000*.jpg")), "--out", tmp_path / "out.csv")
    assert "too old (found version 11040). Install" in capsys.readouterr().err


def test_a_full_gpu_stops_only_the_run_that_would_use_it(monkeypatch):
    def ones(size, device):
        if device == "cuda:0":
            raise RuntimeError("CUDA error: out of memory")
        return torch.zeros(size)

    def backend_of(index):
        trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device("cuda", index)))
        monkeypatch.setattr(TrainerFactory, "new", lambda *_: trainer)
        return TrainerFactory(max_epochs=1, devices=[index], precision="32-true").backend(World())

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch, "ones", ones)
    for name, value in {"init": None, "is_available": True, "device_count": 2}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert backend_of(1).device == torch.device("cuda:1")
    with pytest.raises(InputError, match="GPU 0 is full or in use"):
        backend_of(0)


def test_running_out_of_gpu_memory_in_prediction_gives_advice(tmp_path, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Backend, "run", fail)
    monkeypatch.chdir(tmp_path)
    assert "--device cpu" in refusal("predict", run_of(tmp_path / "run"), saved(tmp_path / "eye.png"))


def test_a_gpu_beside_many_cores_still_gets_whole_batches(tmp_path, monkeypatch):
    sizes, item = [], Item(Source(saved(tmp_path / "eye.png")))
    image, gpu = PreprocessedSample((PreprocessedImage.of(item.source, RECIPE),)), Backend(torch.device("cuda"))
    monkeypatch.setattr(batching, "cpu_count", lambda: 128)
    monkeypatch.setattr(Backend, "run", lambda _, module, batch, *rest: sizes.append(len(batch)) or batch)
    batching.in_batches(by_image([item] * 128), lambda _: image, None, lambda *_: None, gpu, random_model().network, "")
    assert sizes == [8] * 16


def test_threads_take_turns_at_a_network_that_collects_its_maps_with_hooks():
    network = random_model().network
    assert batching._is_thread_safe(network)
    network.body = timm.create_model("test_resnet", features_only=True, feature_cls="hook")
    assert not batching._is_thread_safe(network)


HOSTS = {
    "default": lambda: None,
    "medium": partial(torch.set_float32_matmul_precision, "medium"),
    "high": partial(torch.set_float32_matmul_precision, "high"),
    "tf32 everywhere": partial(setattr, torch.backends, "fp32_precision", "tf32"),
}


@pytest.mark.parametrize("host", HOSTS)
def test_tf32_is_switched_and_restored_whatever_the_host_program_has_set(host, request):
    def gpu_flags():
        return {torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision}

    request.addfinalizer(partial(setattr, torch.backends, "fp32_precision", "none"))
    with switches_kept():
        HOSTS[host]()
        before = gpu_flags()
        with full_precision():
            assert "tf32" not in gpu_flags()
        for allowed in (True, False):
            with switches_kept():
                set_tf32(allowed)
                assert gpu_flags() == {"tf32" if allowed else "ieee"}
                # Lightning reads this on a GPU, and it raises if the switches disagree.
                assert torch.get_float32_matmul_precision() == ("high" if allowed else "highest")
                assert torch.backends.cudnn.allow_tf32 == allowed
        assert gpu_flags() == before
        if host in ("medium", "high"):
            assert torch.get_float32_matmul_precision() == host


def test_a_host_programs_precision_flags_change_nothing_and_are_kept(trained, request):
    model, files = package.load(trained()), sorted(raw_folder(trained()).glob("p0000*.jpg"))
    expected = model.predict(files)
    flags = {torch.backends.cuda.matmul: "tf32", torch.backends.cudnn.conv: "ieee", torch.backends.mkldnn.conv: "bf16"}
    for state, value in flags.items():
        request.addfinalizer(partial(setattr, state, "fp32_precision", state.fp32_precision))
        state.fp32_precision = value
    assert model.predict(files).equals(expected)
    assert {state: state.fp32_precision for state in flags} == flags


def test_batch_norm_sees_no_channels_last_on_a_device_where_that_is_unsafe(monkeypatch, tmp_path):
    def train(name):
        seen = set()

        def note(module, inputs):
            if isinstance(module, torch.nn.BatchNorm2d) and module.training and torch.is_grad_enabled():
                seen.add(inputs[0].is_contiguous())

        with torch.nn.modules.module.register_module_forward_pre_hook(note):
            retinalab("train", *tiny("report.images=false"), f"hydra.run.dir={tmp_path / name}")
        return seen

    assert train("usual") == {False}
    monkeypatch.setattr(networks, "_NO_CHANNELS_LAST", ("cpu",))
    assert train("unsafe") == {True}


def test_the_workers_of_a_sweep_hold_different_slots():
    def slot():
        time.sleep(0.5)
        return os.getpid(), sweep_slot()

    slots = dict(joblib.Parallel(2, batch_size=1)(joblib.delayed(slot)() for _ in range(4)))
    assert sorted(slots.values()) == list(range(len(slots)))


class OneDevice(TorchDispatchMode):
    """Refuses to mix devices, as a GPU does. Meta tensors by themselves let much of that pass."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        operands = args[:1] if func is torch.ops.aten.index.Tensor else tree_leaves((args, kwargs))
        devices = {each.device for each in operands if isinstance(each, torch.Tensor) and each.ndim}
        assert len(devices) < 2, f"{func} is given tensors on {devices}"
        return func(*args, **(kwargs or {}))


HEADS = {name: (f"model={name}",) for name in ("mlp", "knn", "svm", "gradient_boosting")}
KINDS = FAMILIES | HEADS | {"unet": UNET}


@pytest.mark.parametrize("kind", KINDS)
def test_no_model_leaves_a_tensor_on_the_cpu(trained, kind):
    ensemble = Ensemble.load(trained(*KINDS[kind]))
    images = ensemble.models[0].network.example()
    expected = ensemble(images)
    ensemble.to("meta")
    with OneDevice():
        found = ensemble(images.to("meta"))
    assert (found.device.type, found.shape) == ("meta", expected.shape)


def test_the_exudate_detector_keeps_all_its_tensors_where_they_move_with_it(trained):
    # It reads pixels with OpenCV, so it cannot run on meta tensors.
    held = [value for module in Ensemble.load(trained(*SVM)).to("meta").modules() for value in vars(module).values()]
    assert {each.device.type for each in tree_leaves(held) if isinstance(each, torch.Tensor)} == {"meta"}


@pytest.mark.parametrize("segments", [False, True])
def test_no_training_step_leaves_a_tensor_on_the_cpu(segments):
    if segments:
        module, targets = SegmentationModule(torch.nn.Conv2d(1, 1, 1)), torch.zeros(4, 1, 32, 32)
    else:
        options = {"class_weights": torch.ones(2), "mixup": 0.2, "label_smoothing": 0.1}
        module, targets = ClassificationModule(LightCnn().build(2, 1, 32), **options), torch.arange(4) % 2
    batch = Batch(*(each.to("meta") for each in (torch.zeros(4, 1, 32, 32).byte(), targets, torch.arange(4))))
    module.to("meta")
    with OneDevice():
        module.training_loss(batch).backward()
    assert {weight.grad.device.type for weight in module.parameters()} == {"meta"}


def test_a_stray_tensor_would_be_caught():
    with OneDevice(), pytest.raises(AssertionError, match="given tensors on"):
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)
