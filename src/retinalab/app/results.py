"""A sample's prediction and maps as HTML. Pictures are data URLs, so that the server keeps none."""

import base64
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from retinalab.app.figures import Figure, input_figures, map_figure, segment_figure
from retinalab.app.uploads import Eye, Submission, Upload, on_disk
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.errors import InputError, listing
from retinalab.imaging.reading import dicom_tags
from retinalab.imaging.source import ROLES
from retinalab.inference.prediction import Prediction, Thresholds
from retinalab.inference.predictor import Predictor
from retinalab.inference.saliency.names import METHODS
from retinalab.inference.saliency.score import NoMeaning
from retinalab.inference.segments import Segmentation
from retinalab.targets.thresholds import written

Check = Callable[[], None]  # raises once nobody waits for the answer


def _data_url(pixels: np.ndarray) -> str:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=92, subsampling=0)  # thin marks keep their colour
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
_TEMPLATES.filters |= {"written": written, "jpeg": _data_url}


def part(name: str, **values: object) -> str:
    """Render a macro of parts.html, with all text escaped."""
    return str(getattr(_TEMPLATES.get_template("parts.html").module, name)(**values)).strip()


def box_titles(predictor: Predictor) -> dict[str, str]:
    """Return what to call each file of an eye, by the name of its role."""
    geometry = predictor.recipe.geometry
    if not predictor.uses_images:
        return {}
    if geometry.widefield:
        return {role.name: f"{role.modality.capitalize()} image" for role in geometry.widefield.roles}
    titles = {"fundus": "Optic disc crop" if geometry.disc_crops else "Fundus photograph", "oct": "OCT B-scan"}
    return {"image": titles.get(geometry.modality, "Image")}


@dataclass(frozen=True)
class Results:
    """Answers the page's requests with one model. Uploads are put in the folder `scratch` while they are read."""

    predictor: Predictor
    threshold: Thresholds | None
    scratch: Path

    def prediction(self, sample: Submission, check: Check) -> str:
        """Return the prediction with the pictures that need no gradients, or raise an InputError."""
        predictor, titles = self.predictor, box_titles(self.predictor)
        with self._predicted(sample, check) as found:
            rows = [input_figures(sight) for sight in found.sights]
            if isinstance(found, Segmentation):
                rows[0].append(segment_figure(found))
        return part(
            "result",
            kind=predictor.ensemble.target.kind,
            found=found,
            classes=predictor.classes,
            thresholds=predictor.rule.thresholds(self.threshold),
            names=list(map(_name, sample.eyes)),
            lacking=[title for role, title in titles.items() if any(role not in eye.files for eye in sample.eyes)],
            covariates=self._covariates(sample),
            rows=rows,
        )

    def saliency(self, sample: Submission, check: Check) -> str:
        """Return one method's map of one of the sample's images, or the reason why there is none."""
        # A slow map runs the network many times, and each time is a chance to stop.
        network = self.predictor.ensemble.models[0].network
        with self._predicted(sample, check) as found, network.register_forward_pre_hook(lambda *_: check()):
            try:
                figure = map_figure(self.predictor.explain(found, sample.method, sample.label, which=sample.which))
            except NoMeaning as error:
                figure = Figure(METHODS[sample.method], note=str(error))
        return part("picture", figure=figure)

    def warm_up(self) -> None:
        """Make one prediction, so that the first user does not wait for torch and the decoders to initialise."""
        encoded = io.BytesIO()
        Image.fromarray(draw_fundus(0, "right", size=256).image).save(encoded, "JPEG")
        eye = Eye({role: Upload("", encoded.getvalue()) for role in box_titles(self.predictor)})
        with suppress(InputError):
            self.prediction(Submission([eye]), lambda: None)

    @contextmanager
    def _predicted(self, sample: Submission, check: Check) -> Iterator[Prediction]:
        """Yield the prediction, while the files that its pictures are drawn from exist."""
        check()
        with on_disk(sample.eyes, self.scratch) as sources:
            patients = sorted({dicom_tags(file)[0] for source in sources for file in source.files} - {""})
            if len(patients) > 1:
                raise InputError(f"By their DICOM tags, these files show different patients: {listing(patients)}.")
            yield self.predictor.predict_one(sources, self.threshold, self._covariates(sample) or None)

    def _covariates(self, sample: Submission) -> dict[str, str]:
        names = self.predictor.covariates.headings
        return {name: sample.covariates.get(str(place), "") for place, name in enumerate(names)}


def _name(eye: Eye) -> str:
    files = " with ".join(eye.files[role.name].name for role in ROLES if role.name in eye.files)
    return f"{files}, {eye.side} eye" if eye.side else files
