"""The page, in a real browser. Each class of tests shares one server and one open page."""

import os
import shutil
import socket
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import retinalab as package
from commands import refusal
from inference.made import fundus, random_model, run_of, saved
from inference.test_explain import MIRRORING
from retinalab.app.results import Results
from retinalab.app.server import serving
from retinalab.app.uploads import Eye, Submission, Upload
from retinalab.data.covariates import Covariate, Covariates
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.imaging.source import Source
from retinalab.inference.saved import SavedThreshold, save_model, save_threshold
from retinalab.models.covariates import ScaleCovariates
from retinalab.models.fitted import Affine
from retinalab.models.network import Model
from retinalab.targets.continuous import Continuous
from retinalab.targets.masks import Masks
from retinalab.targets.multilabel import MultiLabel

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
MARKUP = "<img src=x id=injected>${1+1}{{value}}"
DISC_CROPS = Recipe(transforms=Transforms(size=64, crop="disc"))
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        # Should the page ever name another host, the test sees the request and the host does not.
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture(scope="module")
def reached():
    """The hosts that this process binds, looks up or connects to, while the list is not None."""
    log = {"hosts": None}

    def note(event, arguments):
        if log["hosts"] is None:
            return
        if event == "socket.getaddrinfo":
            log["hosts"].add(arguments[0])
        elif event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
            log["hosts"].add(arguments[1][0])

    sys.addaudithook(note)
    return log


@pytest.fixture(scope="module")
def opened(browser, reached, tmp_path_factory):
    """Opens a page, and at the end checks that nothing left the machine and nothing stayed on its disk."""

    @contextmanager
    def open_page(predictor, after_stopping=None):
        scratch, requests = tmp_path_factory.mktemp("temporary"), []
        hosts = reached["hosts"] = set()
        with mock.patch.object(tempfile, "tempdir", str(scratch)), browser.new_context() as context:
            context.on("request", lambda request: requests.append(request.url))
            with serving(predictor, max_upload_mb=1) as address:
                page = context.new_page()
                page.goto(address)
                page.wait_for_function("window.page")
                yield page
                assert [path for path in scratch.rglob("*") if path.is_file() and path.stat().st_size] == []
            if after_stopping:
                after_stopping(page)
        reached["hosts"] = None
        assert {urlsplit(url).hostname for url in requests if not url.startswith(("data:", "blob:"))} == hosts
        assert hosts == {"127.0.0.1"}
        assert not list(scratch.glob("retinalab-*"))

    return open_page


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with the photographs 0.png to 2.png, and some other files."""
    folder = tmp_path_factory.mktemp("uploads")
    for number in range(3):
        saved(folder / f"{number}.png", fundus(number).image)
    saved(folder / "faf.png", fundus(1).image[..., 1])
    saved(folder / "blank.png", np.zeros((64, 64), np.uint8))
    (folder / "notes.jpg").write_text("no picture")
    (folder / "large.png").write_bytes(os.urandom(2 * 2**20))
    return folder


def drop(page, paths, box="image"):
    page.locator(f"#{box} input[type=file]").set_input_files(paths)


def drag(page, path):
    """Drop a file or a folder on the page as a desktop does."""
    session, data = page.context.new_cdp_session(page), {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": data})


def press(page, name):
    page.get_by_role("button", name=name).click()


def choose(page, field, option):
    page.get_by_label(field, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def probabilities(predictor, *arguments, **options):
    return [f"{value:.3f}" for value in predictor.predict_one(*arguments, **options).probabilities.values()]


def run_with(folder, model, target):
    save_model(run_of(folder, model) / "fold_0", model, target)
    return folder


def html_of(run, file, name="a.png"):
    sample = Submission([Eye({"image": Upload(name, file.read_bytes())})])
    return Results(package.load(run), None, file.parent).prediction(sample, lambda: None)


class TestOneEye:
    @pytest.fixture(scope="class")
    @classmethod
    def predictor(cls, tmp_path_factory):
        run = run_of(tmp_path_factory.mktemp("run"), random_model(recipe=DISC_CROPS), classes=("healthy", MARKUP))
        for name in ("metrics.json", "splits.csv", "config.yaml"):
            shutil.copy(FIXTURES / "lightcnn" / name, run)
        return package.load(run)

    @pytest.fixture(scope="class")
    @classmethod
    def visit(cls, opened, predictor, files):
        def after_stopping(page):
            expect(page.locator("#result .label")).to_be_visible()
            drop(page, files / "1.png")
            expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
            assert page.locator("#result .label").count() == 0

        with opened(predictor, after_stopping) as page:
            yield page
            drop(page, files / "0.png")
            expect(page.locator("#result figure")).to_have_count(3)

    @pytest.fixture
    def page(self, visit):
        press(visit, "Forget")
        expect(visit.locator("#result")).to_be_empty()
        return visit

    def test_the_model_its_data_and_its_scores_are_named(self, page):
        expect(page.get_by_text("not for diagnosis")).to_be_visible()
        expect(page.locator("h1")).to_have_text("LightCNN on Generated images, task referable")
        expect(page.locator("#about")).to_contain_text("20 images of 10 patients; a LightCNN")
        expect(page.locator("#about tr").nth(1).locator("td")).to_have_text(["AUROC", "1.000", "1.000 to 1.000"])

    def test_a_result_has_its_pictures_and_the_chosen_maps(self, page, predictor, tmp_path):
        result, image = page.locator("#result"), saved(tmp_path / "a & b.tif")
        drag(page, image)
        expect(result.locator(".probability")).to_have_text(probabilities(predictor, image))
        expect(result.locator("figcaption")).to_contain_text(["Photograph", "What the model saw", "Grad-CAM for"])
        page.get_by_label("Vanilla gradient").check()
        for name in (MARKUP, "healthy"):
            choose(page, "Explain", name)
            expect(result.locator(".maps figcaption")).to_contain_text([f"CAM for {name}", f"gradient for {name}"])
        assert page.locator("#injected").count() == 0
        page.get_by_label("Vanilla gradient").uncheck()
        expect(result.locator("figure")).to_have_count(3)
        drop(page, image)
        expect(page.get_by_label("Explain")).to_have_value("What was predicted")

    def test_a_disc_models_map_shows_the_disc_has_a_key_and_enlarges(self, page, predictor, files):
        drop(page, files / "0.png")
        figure, sight = page.locator(".maps figure"), predictor.predict_one(files / "0.png").sight
        shape = figure.locator("img").evaluate("img => img.decode().then(() => [img.naturalWidth, img.naturalHeight])")
        assert tuple(shape) == sight.view.window.box(fundus().image.shape)[2:]
        expect(figure.locator(".key")).to_contain_text("most influence")
        small = figure.locator("img").bounding_box()
        figure.get_by_role("button").click()
        expect(page.locator("dialog .key")).to_be_visible()
        assert page.locator("dialog img").bounding_box()["height"] > 2 * small["height"] > 400
        page.keyboard.press("Escape")
        expect(page.locator("dialog img")).to_have_count(0)

    def test_a_result_is_in_view_on_a_phone(self, page, files):
        desktop = page.viewport_size
        page.set_viewport_size({"width": 360, "height": 640})
        drop(page, files / "0.png")
        expect(page.locator(".finding")).to_be_in_viewport(ratio=1)
        expect(page.get_by_alt_text("Photograph")).to_be_in_viewport(ratio=0.5)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.set_viewport_size(desktop)

    def test_each_of_several_files_gets_its_own_result_or_reason(self, page, predictor, files):
        drop(page, [files / name for name in ("1.png", "blank.png", "large.png", "notes.jpg", "2.png")])
        texts = ["1.png", "blank.png does not look like a retina", "larger than 1 MB", "notes.jpg is not a", "2.png"]
        expect(page.locator("article")).to_contain_text(texts)
        expect(page.locator("article figure")).to_have_count(6)
        expected = probabilities(predictor, files / "1.png") + probabilities(predictor, files / "2.png")
        expect(page.locator(".probability")).to_have_text(expected)

    def test_no_diagnosis_outlives_a_failed_upload(self, page, files):
        for path, reason in ((files / "large.png", "larger than 1 MB"), (files, "is a folder")):
            drop(page, files / "0.png")
            expect(page.locator("#result .label")).to_be_visible()
            drag(page, path)
            expect(page.get_by_role("alert")).to_contain_text(reason)
            assert page.locator("#result :is(.label, img)").count() == 0

    def test_a_drop_during_an_upload_is_taken_at_once(self, page, predictor, files):
        drop(page, files / "0.png")
        expect(page.locator("#result figure")).to_have_count(3)
        page.route("**/result", lambda route: None, times=1)  # an upload that never ends
        with page.expect_request("**/result"):
            drop(page, files / "1.png")
        assert page.locator("#result :is(.label, img)").count() == 0
        with page.expect_event("requestfailed"):
            drop(page, files / "2.png")
        expect(page.locator(".probability")).to_have_text(probabilities(predictor, files / "2.png"))
        expect(page.locator("#messages")).to_contain_text("replaced 1.png")
        page.unroute_all(behavior="ignoreErrors")

    def test_a_slow_map_is_stopped_by_the_next_eye_by_forgetting_and_by_cancelling(self, page, predictor, files):
        explain, began, ended = predictor.explain, threading.Semaphore(0), threading.Semaphore(0)

        def endless(found, method, *arguments, **options):
            if method != "smoothgrad":
                return explain(found, method, *arguments, **options)
            began.release()
            try:
                while True:
                    explain(found, "gradient")
            finally:
                ended.release()

        def wait_for(event):
            assert any(event.acquire(blocking=False) or page.wait_for_timeout(20) for _ in range(1000))

        with mock.patch.object(predictor, "explain", endless):
            page.get_by_label("SmoothGrad").check()
            drop(page, files / "0.png")
            wait_for(began)
            drop(page, files / "1.png")
            wait_for(ended)
            expect(page.locator("#result h2 small")).to_have_text(["1.png"])
            wait_for(began)
            press(page, "Forget")
            wait_for(ended)
            expect(page.locator("#result")).to_be_empty()
            drop(page, files / "2.png")
            wait_for(began)
            press(page, "Cancel")
            wait_for(ended)
        expect(page.get_by_label("SmoothGrad")).not_to_be_checked()
        expect(page.locator(".map")).to_contain_text(["Grad-CAM for"])

    def test_the_server_takes_only_the_pages_own_requests_within_the_limit(self, page, files):
        def post(name, origin):
            upload = {"name": name, "mimeType": "image/png", "buffer": (files / name).read_bytes()}
            return page.request.post(f"{page.url}result", multipart={"0.image": upload}, headers={"Origin": origin})

        assert "larger than 1 MB" in post("large.png", page.url.rstrip("/")).text()
        assert post("0.png", "null").status == 403
        assert page.request.get(page.url, headers={"Host": "example.invalid"}).status == 400


def test_a_pair_is_fused_and_nothing_of_it_reaches_the_next_eye(opened, files, tmp_path):
    predictor = package.load(run_of(tmp_path / "run", random_model(recipe=MIRRORING)))
    with opened(predictor) as page:
        result, staged, side = page.locator("#result"), page.locator("#staged"), page.get_by_label("Eye", exact=True)
        drop(page, files / "faf.png", "faf")
        drop(page, files / "0.png")
        choose(page, "Eye", "Left")
        page.get_by_role("button", name="Predict").dblclick()
        expect(result.locator("h2 small")).to_have_text("0.png with faf.png, left eye")
        pair = Source(files / "0.png", files / "faf.png", "left")
        expect(result.locator(".probability")).to_have_text(probabilities(predictor, pair))

        drop(page, files / "1.png")
        expect(result).to_be_empty()
        drop(page, files / "large.png", "faf")
        expect(page.get_by_role("alert")).to_contain_text("large.png is larger")
        press(page, "Predict")
        expect(result.locator("h2 small")).to_have_text("1.png")
        expect(result).to_contain_text("without the autofluorescence")

        for leave, left in ((lambda: drop(page, files / "2.png"), "2.png"), (lambda: press(page, "Forget"), "")):
            drop(page, files / "0.png")
            drop(page, files / "faf.png", "faf")
            choose(page, "Eye", "Left")
            leave()
            expect(staged).to_have_text(left)
            expect(side).to_have_value("Tell from the disc")


def test_a_patients_images_and_covariates_give_several_labels_and_are_then_cleared(opened, files, tmp_path):
    scaling = ScaleCovariates(mean=torch.zeros(5), gain=torch.ones(5))
    head = Affine(weight=torch.cat([torch.eye(3), torch.full((2, 3), 0.01)]), bias=torch.zeros(3))
    model = Model(random_model(classes=3).network, [scaling, head])
    model.unit, model.covariates = "patient", Covariates((Covariate("age"), Covariate("sex", ("female", "male"))))
    run = run_with(tmp_path / "run", model, MultiLabel.named("DR", "AMD", "glaucoma"))
    save_threshold(run / "fold_0", SavedThreshold("youden", None, *[[0.02, 0.98, 0.03]] * 2))
    predictor, eyes = package.load(run), [files / "0.png", files / "1.png"]
    with opened(predictor) as page:
        result = page.locator("#result")
        for eye in eyes:
            drop(page, eye)
        page.get_by_label("age", exact=True).fill("61")
        choose(page, "sex", "male")
        press(page, "Predict")
        expected = probabilities(predictor, eyes, covariates={"age": 61, "sex": "male"})
        expect(result.locator(".probability")).to_have_text(expected)
        expect(result.locator("h2")).to_have_text("DR, glaucoma 0.png; 1.png")
        expect(result.locator(".threshold")).to_contain_text(["0.02", "0.98", "0.03"])
        expect(result.locator(".given")).to_have_text("age: 61, sex: male")
        expect(result.locator("h3")).to_have_text(["0.png", "1.png"])
        maps = result.locator(".maps img")
        expect(maps).to_have_count(2)
        assert maps.first.get_attribute("src") != maps.last.get_attribute("src")
        expect(page.get_by_label("age", exact=True)).to_have_value("")

        drop(page, files / "2.png")
        press(page, "Predict")
        expect(result.locator("h2 small")).to_have_text("2.png")
        expect(result.locator(".given")).to_have_text("age: unknown, sex: unknown")

        drop(page, files / "2.png")
        page.get_by_label("age", exact=True).fill("old")
        press(page, "Predict")
        expect(page.get_by_role("alert")).to_contain_text("age is 'old'")


def test_a_number_is_shown_under_its_name(files, tmp_path):
    model = Model(random_model(classes=1).network, [Affine(weight=torch.zeros(1, 1), bias=torch.tensor([61.25]))])
    assert ">age: 61.2<" in html_of(run_with(tmp_path, model, Continuous.named("age")), files / "0.png")


def test_a_segmenter_shows_its_lesions_and_their_share(files):
    html = html_of(FIXTURES / "unet", files / "0.png", MARKUP)
    share = package.load(FIXTURES / "unet").predict_one(files / "0.png").lesion_share
    assert f"exudates: {share:.2%} of the field" in html
    assert 'alt="What the model marked"' in html
    assert MARKUP not in html


def test_a_disc_and_a_cup_get_a_key_and_their_ratio(files, tmp_path):
    predictor = package.load(run_with(tmp_path, random_model(recipe=DISC_CROPS), Masks.of(("disc", "cup"))))
    radius = torch.hypot(*torch.meshgrid(*[torch.arange(64) - 31.5] * 2, indexing="ij"))
    predictor.ensemble.forward = lambda *_: torch.stack([20 - radius, 10 - radius]).sigmoid()[None]
    with mock.patch.object(package, "load", lambda _: predictor):
        html = html_of(tmp_path, files / "0.png")
    assert "cup-to-disc ratio: 0.50" in html
    assert "</i>disc" in html and "</i>cup" in html and "Close-up" in html
    assert "% of the field" not in html


def test_a_picture_below_the_pixel_limit_is_taken_and_one_above_is_not(tmp_path):
    Image.fromarray(fundus().image).resize((10_500, 10_500), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    Image.new("1", (12_500, 12_500)).save(tmp_path / "huge.png")
    assert 'class="probability"' in html_of(run_of(tmp_path / "run"), tmp_path / "large.jpg")
    with pytest.raises(InputError, match=r"^a\.png is above the limit of 150"):
        html_of(tmp_path / "run", tmp_path / "huge.png")


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("serve", run_of(tmp_path / "run"), "--port", taken.getsockname()[1])
