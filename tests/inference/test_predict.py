import os
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

import retinalab as package
from commands import refusal, retinalab
from inference.made import fundus, random_model, read, run_of, saved
from retinalab.errors import InputError
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import Geometry, Recipe, Transforms
from retinalab.imaging.widefield import Widefield
from retinalab.inference.destinations import picture_paths
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.threshold import threshold_for


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return run_of(tmp_path / "run", random_model(seed=0), random_model(seed=1))


@pytest.fixture
def pair_run(run):
    recipe = Recipe(Geometry(widefield=Widefield(crop=96, stride=1)), Transforms(size=64))
    return run_of(run.with_name("pairs"), random_model(recipe=recipe))


def test_the_folds_are_averaged_unless_one_is_picked(run, tmp_path):
    image = saved(tmp_path / "a.png")
    mean, first, second = (package.load(run, fold).predict(image).p_ill[0] for fold in (None, 0, 1))
    assert abs(first - second) > 1e-3
    assert mean == pytest.approx((first + second) / 2, abs=1e-6)


def test_each_input_keeps_its_place_and_a_bad_one_loses_no_other(run, tmp_path):
    first, last = saved(tmp_path / "z.png"), saved(tmp_path / "=é, 1.png", fundus(1).image)
    saved(tmp_path / "folder/b/inner.PNG")
    saved(tmp_path / "folder/blank.png", np.zeros((99, 99, 3), np.uint8))
    (tmp_path / "folder/cut.png").write_bytes(first.read_bytes()[:500])
    (tmp_path / "folder/notes.txt").write_text("not listed")

    assert "2 of 6" in refusal("predict", run, "z.png", "folder", "absent.jpg", last.name)

    table = read("predicted.csv")
    names = ["z.png", "folder/b/inner.PNG", "folder/blank.png", "folder/cut.png", "absent.jpg", "'=é, 1.png"]
    assert list(table.image) == names
    assert list(table.status) == ["ok", "ok", "not_a_retina", "failed", "failed", "ok"]
    assert table.loc[2:4, ["prediction", "p_healthy", "p_ill"]].isna().all(axis=None)
    assert "it is blank" in table.reason[2]
    assert "cannot be read" in table.reason[3]
    alone = [package.load(run).predict_one(path).probabilities["ill"] for path in (first, last)]
    assert alone[0] != alone[1]
    assert list(table.p_ill[[0, 5]]) == pytest.approx(alone, abs=1e-7)


def test_a_picture_that_is_no_retina_is_no_failure_and_can_be_forced(run, tmp_path):
    saved(tmp_path / "white.png", np.full((99, 99, 3), 255, np.uint8))
    retinalab("predict", run, "white.png")
    assert list(read("predicted.csv").status) == ["not_a_retina"]
    retinalab("predict", run, "white.png", "--no-check")
    assert list(read("predicted.csv").status) == ["ok"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_file_name_need_not_be_unicode(run, tmp_path):
    saved(tmp_path / "folder" / os.fsdecode(b"\xe9.png"))
    retinalab("predict", run, "folder")
    assert list(read("predicted.csv").status) == ["ok"]


def test_a_table_gives_partner_eye_and_disc(pair_run, tmp_path):
    image, faf = saved(tmp_path / "in/deep/a.png"), saved(tmp_path / "in/a_af.png", fundus(1).image[..., 1])
    rows = "a;a_af.png;OS;90,5;80\na;a_af.png;R;90,5;80\na;;L;;\n;a_af;;;\na;gone.png;;;\n;;L;;\na;;;900;1\n"
    (tmp_path / "in/list.csv").write_text("RG;FAF;Laterality;Disc X;Disc Y\n" + rows)
    predictor = package.load(pair_run)
    sources = [Source(image, faf, eye, (90.5, 80)) for eye in ("left", "right")]
    sources += [Source(image, eye="left"), Source(None, faf)]
    expected = [predictor.predict_one(source).probabilities["ill"] for source in sources]

    table = predictor.predict("in/list.csv")

    assert len(set(expected)) == 4
    assert list(table.p_ill[:4]) == expected
    assert list(table.status[4:]) == ["failed"] * 3
    for reason, words in zip(table.reason[4:], ["row 6: 'gone.png'", "names no image", "disc centre"], strict=True):
        assert words in reason
    retinalab("predict", pair_run, image, "--faf", faf, "--eye", "left", "--disc", 90.5, 80)
    assert read("predicted.csv").p_ill[0] == pytest.approx(expected[0], abs=1e-7)
    assert "give it as faf" in predictor.predict(faf).reason[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.png", "--out", "a.png"], "ends in .csv"),
        (["list.csv", "--out", "link.csv"], "would replace the input"),
        (["a.png", "--out", "list.csv"], "no record of writing"),
        (["a.png", "--out", "run/predictions.csv"], "a run's own"),
        (["a.png", "--out", "a.png/out.csv"], "Nothing can be written"),
        (["run"], "holds no JPEG"),
        (["list.csv"], "no file column"),
        (["a.png", "a.png", "--eye", "left"], "a single image"),
        (["a.png", "--faf", "a.png"], "no use for --faf"),
        (["a.png", "--masks", "masks"], "no masks"),
        (["a.png", "--fold", 7], "no fold 7"),
        (["a.png", "--device", "abacus"], "no device"),
        (["a.png", "--sensitivity", 95], "at most 1"),
        (["a.png", "--sensitivity", 0.9], "val_predictions.csv is missing"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(run, tmp_path, arguments, words):
    saved(tmp_path / "a.png")
    (tmp_path / "list.csv").write_text("patient,age\n1,2\n")
    (tmp_path / "link.csv").hardlink_to(tmp_path / "list.csv")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert words in refusal("predict", run, *arguments)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["a.jpg", "A.jpg", "a.png", "a.jpg.png", "a-2.jpg", "x/a.jpg", "x/../a.jpg"]), min_size=1)
)
def test_every_picture_gets_a_path_of_its_own_in_the_folder(shared_dir, names):
    folder = shared_dir / "out"
    named = picture_paths([Source(shared_dir / name) for name in names], folder, ["gradcam", "guided_gradcam"])
    paths = [path.resolve() for kinds in named for path in kinds.values()]
    assert len({str(path).casefold() for path in paths}) == 2 * len(names)
    assert all(folder.resolve() in path.parents for path in paths)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([0.01, 0.5, 0.7, 0.9, 0.95, 1.0]))
def test_the_threshold_is_the_first_on_the_roc_curve_that_is_sensitive_enough(tmp_path_factory, seed, wanted):
    rng, run = np.random.default_rng(seed), tmp_path_factory.mktemp("run")
    ill = np.arange(50) < rng.choice([10, 20, 37])
    scores = (0.7 * rng.random(50) + 0.3 * ill).round(2)  # with ties
    table = pd.DataFrame({"patient": range(50), "label": np.where(ill, "ill", "healthy"), "p_ill": scores})
    table = table.assign(id=table.patient, repeat=0, fold=0, p_healthy=1 - scores)
    pd.concat([table, table]).to_csv(run / "val_predictions.csv")  # as when two folds validate on an image
    false, true, cuts = roc_curve(ill, scores, drop_intermediate=False)
    best = np.argmax(true >= wanted)

    found = threshold_for(run, "ill", wanted)

    assert (found.value, found.sensitivity, found.specificity) == pytest.approx(
        (cuts[best], true[best], 1 - false[best])
    )
    interval = binomtest(round(true[best] * ill.sum()), ill.sum()).proportion_ci(method="wilson")
    assert found.interval == pytest.approx(tuple(interval), abs=1e-6)


def test_a_wanted_sensitivity_moves_the_prediction_and_not_the_probability(run, tmp_path):
    saved(tmp_path / "a.png")
    rows = "1,1,0,0,ill,0.001,0.999\n2,2,0,0,ill,0.999,0.001\n3,3,0,0,healthy,0.7,0.3\n"
    (run / "val_predictions.csv").write_text("id,patient,repeat,fold,label,p_healthy,p_ill\n" + rows)
    for sensitivity in (0.5, 1):
        retinalab("predict", run, "a.png", "--sensitivity", sensitivity, "--out", f"{sensitivity}.csv")
    strict, lax = read("0.5.csv"), read("1.csv")
    assert (strict.prediction[0], lax.prediction[0]) == ("healthy", "ill")
    assert strict.p_ill[0] == lax.p_ill[0]
    with pytest.raises(InputError, match="two classes"):
        package.load(run_of(tmp_path / "three", random_model(classes=3), classes="abc")).threshold_for(0.9)


def test_no_image_is_held_once_its_row_is_made(run, tmp_path, monkeypatch):
    seen, held, original = [], [], PreprocessedImage.of

    def watched(*arguments):
        held.append(sum(sight() is not None for sight in seen))
        seen.append(weakref.ref(sight := original(*arguments)))
        return sight

    monkeypatch.setattr(PreprocessedImage, "of", watched)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    threads = torch.get_num_threads()
    assert len(package.load(run).predict([saved(tmp_path / "a.png")] * 12)) == len(held) == 12
    assert max(held) <= 2
    assert torch.get_num_threads() == threads


def test_help_and_one_prediction_import_nothing_slow(run, tmp_path):
    script = f"""
import contextlib, sys
from retinalab.cli.main import main
for verb in ("predict", "explain", "serve", "export"):
    with contextlib.suppress(SystemExit):
        main([verb, "--help"])
assert not {{"torch", "numpy"}} & set(sys.modules)
main(["predict", {str(run)!r}, {str(saved(tmp_path / "a.png"))!r}])
slow = {{"pytorch_lightning", "sklearn", "matplotlib", "timm", "scipy", "captum", "hydra"}} & set(sys.modules)
assert not slow, slow
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
