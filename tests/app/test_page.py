"""The page, in a real browser."""

import os
import shutil
import socket
import sys
import tempfile
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import retinalab as package
from commands import refusal
from families import UNET
from inference.made import fundus, random_model, run_of, saved
from inference.test_explain import MIRRORING
from retinalab.app.page import Page
from retinalab.app.server import serving
from retinalab.app.session import Session
from retinalab.app.uploads import Upload
from retinalab.imaging.capture import Source

MARKUP = "<img src=x id=injected>"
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


@pytest.fixture
def opened(browser, reached, tmp_path, monkeypatch):
    """Opens a page, and at the end checks that nothing left the machine and nothing stayed on its disk."""
    scratch = tmp_path / "temporary"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    @contextmanager
    def open_page(predictor):
        hosts = reached["hosts"] = set()
        with serving(predictor, max_upload_mb=1) as address, browser.new_context() as context:
            requests = []
            context.on("request", lambda request: requests.append(request.url))
            page = context.new_page()
            page.goto(address)
            yield page
            assert {urlsplit(url).hostname for url in requests if not url.startswith(("data:", "blob:"))} == hosts
            assert [path for path in scratch.rglob("*") if path.is_file() and path.stat().st_size] == []
            assert page.request.get(address, headers={"Host": "example.invalid"}).status == 400
        reached["hosts"] = None
        assert hosts == {"127.0.0.1"}
        assert not list(scratch.glob("retinalab-*"))

    return open_page


def drop(page, path, box="image"):
    page.locator(f"#{box} input[type=file]").set_input_files(path)


def test_a_visit(opened, tmp_path):
    predictor = package.load(run_of(tmp_path / "run", classes=("healthy", MARKUP)))
    image = saved(tmp_path / "a & b.tif")
    probabilities = [f"{value:.3f}" for value in predictor.predict_one(image).probabilities.values()]
    (tmp_path / "notes.jpg").write_text("no picture")
    (tmp_path / "large.png").write_bytes(os.urandom(2 * 2**20))
    with opened(predictor) as page:
        result = page.locator("#result")
        expect(page.get_by_text("not for diagnosis")).to_be_visible()

        drop(page, image)
        expect(result.locator(".probability")).to_have_text(probabilities)
        expect(result.locator("figcaption")).to_contain_text(["Photograph", "What the model saw", "Grad-CAM for"])
        page.get_by_label("SmoothGrad").check()
        expect(result.locator("figure img")).to_have_count(4)
        assert result.locator("figure img").last.evaluate("img => img.decode().then(() => img.naturalWidth)") == 200
        expect(result).to_contain_text(MARKUP)
        assert page.locator("#injected").count() == 0

        drop(page, saved(tmp_path / "blank.png", np.zeros((64, 64), np.uint8)))
        expect(result.get_by_role("alert")).to_contain_text("No prediction. blank.png does not look like a retina")
        assert result.locator(".probability").count() == 0
        drop(page, tmp_path / "notes.jpg")
        expect(result).to_contain_text("notes.jpg is not a JPEG")

        page.get_by_role("button", name="Forget").click()
        expect(result).to_contain_text("up to 1 MB")


def test_no_diagnosis_outlives_a_failed_upload_or_the_server(opened, tmp_path):
    (tmp_path / "large.png").write_bytes(os.urandom(2 * 2**20))
    with opened(package.load(run_of(tmp_path / "run"))) as page:
        diagnosis, image = page.locator("#result .label"), saved(tmp_path / "a.png")
        drop(page, image)
        expect(diagnosis).to_be_visible()
        drop(page, tmp_path / "large.png")
        expect(page.get_by_text("exceed").first).to_be_visible()
        page.get_by_label("Guided Grad-CAM").check()
        expect(page.locator("#result figure")).to_have_count(4)
        expect(diagnosis).to_be_hidden()
        expect(page.get_by_text("No result yet")).to_be_visible()

        drop(page, image)
        expect(diagnosis).to_be_visible()
        page.route("**/*", lambda route: route.abort())
        drop(page, image)
        expect(diagnosis).to_be_hidden()


def test_the_next_eyes_interrupt_a_slow_map_and_each_gets_a_result(opened, tmp_path, monkeypatch):
    predictor = package.load(run_of(tmp_path / "run"))
    explain, first = predictor.explain, saved(tmp_path / "first.png")
    others = [saved(tmp_path / f"{n}.png", fundus(n).image) for n in (1, 2)]
    endless = [True]

    def slow(prediction, method, label):
        if method == "smoothgrad" and endless and endless.pop():
            while True:
                explain(prediction, "gradient", label)
        return explain(prediction, method, label, 2)

    monkeypatch.setattr(type(predictor), "explain", lambda self, *arguments: slow(*arguments))
    with opened(predictor) as page:
        page.get_by_label("SmoothGrad").check()
        drop(page, first)
        expect(page.get_by_text("SmoothGrad is being computed")).to_be_visible()
        drop(page, others)
        expect(page.locator("#result h2 small")).to_have_text(["1.png", "2.png"])
        expect(page.locator("#result figure img:visible")).to_have_count(8)
        expected = [f"{value:.3f}" for each in others for value in predictor.predict_one(each).probabilities.values()]
        expect(page.locator("#result .probability")).to_have_text(expected)


def test_a_pair_is_fused_and_the_next_eye_inherits_no_partner(opened, tmp_path):
    predictor = package.load(run_of(tmp_path / "run", random_model(recipe=MIRRORING)))
    image, faf = saved(tmp_path / "rg.png"), saved(tmp_path / "faf.png", fundus(1).image[..., 1])
    fused = [f"{value:.3f}" for value in predictor.predict_one(Source(image, faf)).probabilities.values()]
    with opened(predictor) as page:
        result, predict = page.locator("#result"), page.get_by_role("button", name="Predict")
        drop(page, faf, "faf")
        expect(result).to_contain_text("faf.png")
        drop(page, image)
        expect(result).to_contain_text("rg.png")
        predict.click()
        expect(result.locator("h2 small")).to_have_text("rg.png with faf.png")
        expect(result.locator(".probability")).to_have_text(fused)

        drop(page, saved(tmp_path / "next.png", fundus(2).image))
        expect(result).to_contain_text("next.png")
        page.get_by_label("Eye", exact=True).click()
        page.get_by_role("option", name="Left").click()
        predict.click()
        expect(result.locator("h2 small")).to_have_text("next.png, left eye")
        expect(result).to_contain_text("without the autofluorescence")
        expect(page.get_by_label("Eye", exact=True)).to_have_value("Tell from the disc")

        drop(page, faf, "faf")
        expect(result).to_contain_text("faf.png")
        expect(result).not_to_contain_text("next.png")


def test_a_segmenter_shows_its_overlay(trained, tmp_path):
    page = Page(package.load(trained(*UNET)), None, tmp_path, 1)
    (html,) = page.show(Session(eyes=[{"image": Upload(MARKUP, saved(tmp_path / "a.png").read_bytes())}]), [], "")
    assert 'alt="Lesions"' in html
    assert "% of the field" in html
    assert MARKUP not in html


def test_a_picture_below_the_pixel_limit_is_taken_and_one_above_is_not(tmp_path):
    Image.fromarray(fundus().image).resize((10_500, 10_500), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    Image.new("1", (12_500, 12_500)).save(tmp_path / "huge.png")
    page = Page(package.load(run_of(tmp_path / "run")), None, tmp_path, 64)
    for name, words in (("large.jpg", 'class="probability"'), ("huge.png", "huge.png is above the limit of 150")):
        (html,) = page.show(Session(eyes=[{"image": Upload(name, (tmp_path / name).read_bytes())}]), [], "")
        assert words in html


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("serve", run_of(tmp_path / "run"), "--port", taken.getsockname()[1])


def test_a_slow_upload_is_not_shown_as_the_answer_to_a_drop_that_its_box_ignored(opened, tmp_path):
    image, held = saved(tmp_path / "first.bmp"), []
    drop_as_large = """(box, size) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(size)], "second.bmp"));
        box.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    with opened(package.load(run_of(tmp_path / "run"))) as page:
        page.route("**/upload?*", lambda route: held.append(route), times=1)
        with page.expect_request("**/upload?*"):
            drop(page, image)
        expect(page.locator("#image input[type=file]")).to_have_count(0)
        page.locator("#image").evaluate(drop_as_large, image.stat().st_size)
        held[0].continue_()
        expect(page.locator("#result figure")).to_have_count(3)
        expect(page.locator("#result .label")).to_be_hidden()


def test_a_pairs_late_or_lost_uploads_never_join_the_wrong_eye(tmp_path):
    predictor = package.load(run_of(tmp_path / "run", random_model(recipe=MIRRORING)))
    page, session = Page(predictor, None, tmp_path, 1), Session()

    def arrive(role, attempt):
        file = saved(tmp_path / "upload" / f"{attempt}.png")
        page.receive(role, attempt, [str(file)], session)
        assert not file.exists()

    def names(uploads):
        return {role: upload.name for role, upload in uploads.items()}

    arrive("image", 2)
    arrive("faf", 1)
    assert (session.attempt, names(session.staged)) == (2, {"image": "2.png", "faf": "1.png"})
    page.submit(4, "", session)  # the third drop failed in the browser
    assert (session.eyes, len(session.staged)) == ([], 2)

    arrive("image", 6)
    page.submit(7, "left", session)
    arrive("faf", 5)
    page.submit(8, "", session)
    assert (names(*session.eyes), session.side) == ({"image": "6.png", "faf": "1.png"}, "left")
    arrive("image", 9)
    assert names(session.staged) == {"image": "9.png"}
