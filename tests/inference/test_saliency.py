"""Each method against its definition."""

import numpy as np
import pytest
import torch
from captum.attr import GuidedBackprop, LayerAttribution, LayerGradCam
from torch import nn

from inference.made import CLASSES, NETWORKS, RECIPE, random_model, saved
from retinalab.imaging.capture import Source
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.saliency import paths
from retinalab.inference.saliency.gradcam import gradcam
from retinalab.inference.saliency.guided import guided_backprop
from retinalab.inference.saliency.maps import saliency_map
from retinalab.inference.saliency.names import METHODS
from retinalab.inference.saliency.score import NoMeaning, Score
from retinalab.models.fitted import Affine
from retinalab.models.network import Model
from retinalab.models.networks.lightcnn import MaxFeatureMap
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme

EXPLAINED = ["lightcnn", "resnet", "vit", "mean_vit", "probe", "curvelets"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # captum announces its hooks


@pytest.fixture(scope="module")
def sight(tmp_path_factory):
    return PreprocessedImage.of(Source(saved(tmp_path_factory.mktemp("eye") / "a.png")), RECIPE)


def ensemble_of(name, *seeds):
    return Ensemble(
        {seed: random_model(NETWORKS[name], seed=seed) for seed in seeds or [0]}, Classes(LabelScheme.of("", *CLASSES))
    )


def log_odds(ensemble, image):
    return ensemble.logits(image).double().softmax(dim=2).mean(dim=0).log().diff()[:, 0].float()


def featureless(sight):
    return sight.view.inside[..., None] * sight.levels[sight.view.inside].mean(axis=0).astype(np.float32)


def likeness(first, second):
    return abs(np.corrcoef(np.ravel(first), np.ravel(second))[0, 1])


class OfLayers(Score):
    def __call__(self, images):
        return self.ensemble(images).sum(dim=1)


@pytest.mark.parametrize("name", EXPLAINED)
def test_integrated_gradients_sum_to_the_change_in_the_folds_mean(sight, name):
    ensemble, image = ensemble_of(name, 0, 1), sight.batch()
    for member in ensemble.members:  # random weights hardly respond, so they are magnified round their output
        member.steps.append(Affine(weight=30 * torch.eye(2), bias=-30 * member(image)[0]))
    empty = torch.tensor(featureless(sight)).permute(2, 0, 1)[None]
    change = float(log_odds(ensemble, image) - log_odds(ensemble, empty))
    assert abs(change) > 0.01
    assert saliency_map(ensemble, sight, "integrated_gradients", "ill").values.sum() == pytest.approx(
        change, rel=0.02, abs=2e-3
    )


def test_too_few_steps_are_owned_up_to(sight):
    ensemble = ensemble_of("lightcnn")
    ensemble.members[0].steps.append(Affine(weight=500 * torch.eye(2), bias=torch.zeros(2)))
    assert "misses the change" in saliency_map(ensemble, sight, "integrated_gradients", "ill", steps=2).note
    assert not saliency_map(ensemble, sight, "integrated_gradients", "ill").note


@pytest.mark.parametrize("name", EXPLAINED)
def test_the_seven_maps_are_repeatable_differ_from_each_other_and_change_with_the_weights(sight, name):
    first, second = ensemble_of(name, 0), ensemble_of(name, 1)
    label = max(CLASSES, key=lambda label: saliency_map(first, sight, "gradcam", label).values.sum())
    maps = {
        method: saliency_map(first, sight, method, label, steps=4).values for method in METHODS.keys() - {"patches"}
    }
    assert len({values.tobytes() for values in maps.values()}) == 7
    assert np.linalg.norm(maps["gradient"] - maps["guided_backprop"]) > 0.01 * np.linalg.norm(maps["gradient"])
    for method, values in maps.items():
        assert values.any()
        np.testing.assert_array_equal(values, saliency_map(first, sight, method, label, steps=4).values)
        other = saliency_map(second, sight, method, label, steps=4).values
        assert not other.any() or likeness(values, other) < 0.95, method


def test_a_linear_model_has_its_weights_as_gradient_and_their_product_with_the_input_as_integral(sight):
    ensemble = ensemble_of("pixels")
    weight = ensemble.members[0].steps[0].weight
    slope = (weight[:, 1] - weight[:, 0]).view(3, 64, 64).permute(1, 2, 0).numpy() / 255
    integral = slope * (sight.levels - featureless(sight))
    expected = {"gradient": slope, "smoothgrad": slope, "integrated_gradients": integral, "guided_ig": integral}
    for method, values in expected.items():
        np.testing.assert_allclose(saliency_map(ensemble, sight, method, "ill", 8).values, values, rtol=1e-3, atol=1e-7)
    for method in METHODS.keys() - expected:
        with pytest.raises(NoMeaning):
            saliency_map(ensemble, sight, method, "ill")


def test_guided_ig_moves_the_pixel_of_least_gradient_first(monkeypatch):
    monkeypatch.setattr(paths, "baseline", torch.zeros_like)

    class Product(Score):
        def __call__(self, x):
            return x[:, 0] * x[:, 1] + x[:, 1]

    # The first pixel moves while it is free of cost, so the second earns all. The straight path shares it out.
    score, image = Product(None, 0), torch.tensor([[1.0, 1.0]])
    assert paths.guided_ig(score, image, 10, fraction=0.5, leeway=1)[0].tolist() == pytest.approx([0, 2], abs=1e-5)
    assert paths.guided_ig(score, image, 10, leeway=0)[0].tolist() == pytest.approx([0.5, 1.5], abs=1e-5)


@pytest.mark.parametrize("name", ["cnn", "resnet"])
def test_guided_backprop_is_captums_where_all_rectifiers_are_relu(sight, name):
    ensemble = ensemble_of(name)
    ours = guided_backprop(Score(ensemble, 1), sight.batch())
    model = ensemble.members[0]
    model.steps.append(Affine(weight=torch.tensor([[-1.0], [1.0]]), bias=torch.zeros(1)))
    for module in model.modules():
        module.inplace = False
    theirs = GuidedBackprop(model).attribute(sight.batch().requires_grad_(), target=0)
    torch.testing.assert_close(ours / theirs.abs().max(), theirs / theirs.abs().max())


def test_the_guided_rule_of_a_max_feature_map_and_of_gelu():
    def guided(activation, weights, values):
        linear = nn.Linear(len(weights), 1)
        linear.weight.data = torch.tensor([weights])
        return guided_backprop(OfLayers(nn.Sequential(activation, linear), 0), torch.tensor([values]))[0].tolist()

    # The pairs are (1, 4), (5, 2) and (3, 6); the last one speaks against the score.
    assert guided(MaxFeatureMap(), [2.0, 3.0, -1.0], [1.0, 5.0, 3.0, 4.0, 2.0, 6.0]) == [0, 3, 0, 2, 0, 0]
    assert guided(nn.GELU(), [2.0, -2.0, 2.0, -2.0], [0.0, 0.0, -2.0, -2.0]) == pytest.approx([1, 0, 0, 0])
    with pytest.raises(NoMeaning):
        guided(nn.Tanh(), [1.0], [1.0])


@pytest.mark.parametrize("name", ["lightcnn", "resnet"])
def test_gradcam_is_captums_on_the_last_maps(sight, name):
    ensemble = ensemble_of(name)
    body = ensemble.members[0].network.body
    cam = LayerGradCam(lambda image: log_odds(ensemble, image), body[-5] if name == "lightcnn" else body.layer4)
    coarse = cam.attribute(sight.batch().requires_grad_())
    theirs = LayerAttribution.interpolate(coarse, (64, 64), "bilinear") * coarse.numel()
    for target, sign in ((0, -1), (1, 1)):
        torch.testing.assert_close(gradcam(Score(ensemble, target), sight.batch()), (sign * theirs).relu())


@pytest.mark.parametrize(("y", "x"), [(17, 42), (50, 9)])
def test_gradcam_over_subbands_is_centred_on_a_spot(y, x):
    model = random_model(NETWORKS["curvelets"])
    energy = Affine(weight=torch.tensor([0.0, 1e-3]).expand(len(model.steps[0].weight), 2), bias=torch.zeros(2))
    image = torch.zeros(1, 3, 64, 64)
    image[..., y - 1 : y + 2, x - 1 : x + 2] = 255
    found = gradcam(
        Score(Ensemble({0: Model(model.network, [energy])}, Classes(LabelScheme.of("", *CLASSES))), 1), image
    )[0, 0]
    assert np.argwhere(found.numpy() > 0.5 * float(found.max())).mean(axis=0) == pytest.approx([y, x], abs=0.5)


def test_a_deterministic_run_draws_maps_through_an_operation_that_has_no_deterministic_kernel(sight, request):
    def as_adaptive_pooling_on_a_gpu(module, inputs):
        torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))

    ensemble = ensemble_of("lightcnn")
    ensemble.networks[0].register_forward_pre_hook(as_adaptive_pooling_on_a_gpu)
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(True)
    assert saliency_map(ensemble, sight, "gradient", "ill").values.any()
    with pytest.raises(RuntimeError, match="deterministic"):
        ensemble(sight.batch())
