"""Ways in which a result could be taken for another patient's, or another model's."""

from urllib.parse import urlsplit

import pytest
import torch
from playwright.sync_api import expect

import retinalab as package
from app.test_page import browser, drop, press, run_with  # noqa: F401
from imaging.test_file_forms import dicom
from inference.made import fundus, random_model, run_of, saved
from retinalab.app.results import Results
from retinalab.app.server import serving
from retinalab.app.uploads import Eye, Submission, Upload
from retinalab.data.covariates import Covariate, Covariates
from retinalab.models.covariates import ScaleCovariates
from retinalab.models.fitted import Affine
from retinalab.models.network import Model
from retinalab.targets.multilabel import MultiLabel


def test_a_result_survives_a_slipped_click_but_no_new_value_or_other_model(browser, tmp_path):  # noqa: F811
    steps = [
        ScaleCovariates(mean=torch.zeros(3), gain=torch.ones(3)),
        Affine(weight=torch.eye(3, 2), bias=torch.zeros(2)),
    ]
    model, image = Model(random_model().network, steps), saved(tmp_path / "a.png")
    model.covariates = Covariates((Covariate("age"),))
    predictor, page = package.load(run_with(tmp_path / "run", model, MultiLabel.named("DR", "AMD"))), browser.new_page()
    with serving(predictor) as address:
        page.goto(address)
        page.wait_for_function("window.page")
        drop(page, image)
        page.get_by_label("age", exact=True).fill("61")
        page.get_by_role("button", name="Predict").dblclick()
        expect(page.locator(".given")).to_have_text("age: 61")

        picture = page.get_by_alt_text("Photograph")
        picture.drag_to(picture, source_position={"x": 40, "y": 40}, target_position={"x": 70, "y": 50}, steps=3)
        expect(page.locator("dialog img")).to_be_visible()
        page.keyboard.press("Escape")

        page.get_by_label("age", exact=True).fill("30")
        press(page, "Predict")
        expect(page.get_by_role("alert")).to_contain_text("Drop in an image first")
        expect(page.locator("#result")).to_be_empty()
    with serving(package.load(run_of(tmp_path / "other", random_model())), urlsplit(address).port):
        drop(page, image)
        press(page, "Predict")
        expect(page.locator("#result")).to_contain_text("Reload this page")
        page.close()


def test_two_patients_dicom_files_are_not_taken_for_one(tmp_path):
    model = random_model()
    model.unit = "patient"
    results = Results(package.load(run_of(tmp_path / "run", model)), None, tmp_path)

    def predict(*patients):
        files = [dicom(tmp_path / f"{n}", fundus(n).image, "RGB", PatientID=name) for n, name in enumerate(patients)]
        eyes = [Eye({"image": Upload(file.name, file.read_bytes())}) for file in files]
        return results.prediction(Submission(eyes), lambda: None)

    assert "probability" in predict("P1", "P1")
    with pytest.raises(package.InputError, match="different patients: P1, P2"):
        predict("P1", "P2")
