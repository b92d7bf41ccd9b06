"""The web app's Gradio components and event handlers."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from retinalab.app.results import first_figures, map_figures, part
from retinalab.app.uploads import Upload, on_disk, taken
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.errors import InputError
from retinalab.imaging.source import ROLES, Source
from retinalab.inference.predictor import Predictor
from retinalab.inference.saliency.maps import meaningful_methods, why_not
from retinalab.inference.saliency.names import METHODS
from retinalab.targets.thresholds import written

Uploads = dict[str, Upload]  # by the name of their role

_FORGET_AFTER = 15 * 60  # seconds for which an image stays in memory, so that other maps can be drawn of it
_SWEEP = 30  # seconds after which an unclaimed upload is deleted
_QUICK = ("gradcam", "gradient", "guided_backprop", "guided_gradcam")


@dataclass(frozen=True)
class Page:
    """The web page for one predictor. Gradio writes uploads to the folder `scratch`."""

    predictor: Predictor
    threshold: float | None
    scratch: Path
    max_upload_mb: int

    def build(self) -> gr.Blocks:
        """Create the components and connect their event handlers."""
        ensemble, widefield = self.predictor.ensemble, self.predictor.recipe.geometry.widefield
        possible = meaningful_methods(ensemble)
        with gr.Blocks(title="retinalab", analytics_enabled=False, delete_cache=(_SWEEP, _SWEEP)) as blocks:
            gr.HTML(part("heading", run=self.predictor.run.resolve().name, folds=ensemble.folds), padding=False)
            uploads = gr.State({}, time_to_live=_FORGET_AFTER)
            with gr.Row():
                boxes = {role: gr.File(label=label, height=170, elem_id=role) for role, label in self._roles().items()}
                with gr.Column(scale=2, visible=bool(possible or widefield)):
                    methods = gr.CheckboxGroup(
                        [(METHODS[method], method) for method in possible],
                        value=[method for method in _QUICK if method in possible][:1],
                        label="Maps",
                        visible=bool(possible),
                    )
                    with gr.Row():
                        classes = [("The predicted class", ""), *((name, name) for name in self.predictor.classes)]
                        label = gr.Dropdown(classes, value="", label="Explain", visible=bool(possible))
                        sides = [("Tell from the disc", ""), ("Left", "left"), ("Right", "right")]
                        eye = gr.Dropdown(sides, value="", label="Eye", visible=bool(widefield))
            result = gr.HTML(self._waiting(), elem_id="result", padding=False)
            clear = gr.Button("Forget this eye", size="sm")

            # One at a time: Grad-CAM and guided backpropagation put hooks on the shared model.
            event: dict[str, Any] = {"api_visibility": "private", "concurrency_id": "model", "show_progress": "minimal"}
            settings = [methods, label, eye]
            for role, box in boxes.items():
                box.upload(partial(self.receive, role), [box, uploads, *settings], [box, uploads, result], **event)
            changes = [methods.change, label.change, eye.change]
            gr.on(changes, self.show, [uploads, *settings], result, trigger_mode="always_last", **event)
            clear.click(lambda: ({}, self._waiting()), None, [uploads, result], **event)
        return blocks

    def warm_up(self) -> None:
        """Run one prediction, so that the first user does not wait for torch and the decoders to initialise."""
        encoded = io.BytesIO()
        Image.fromarray(draw_fundus(0, "right", size=256).image).save(encoded, "JPEG")
        methods = [method for method in meaningful_methods(self.predictor.ensemble) if method == "gradcam"]
        list(self.show({role: Upload("", encoded.getvalue()) for role in self._roles()}, methods, "", ""))

    def receive(
        self, role: str, path: str, uploads: Uploads, methods: list[str], label: str, eye: str
    ) -> Iterator[tuple[None, Uploads, str]]:
        """Handle an upload. Yield None to clear the file box, the updated uploads and the result's HTML."""
        try:
            # A second file of one modality starts a new eye, so drop the previous eye's other image.
            uploads = ({} if role in uploads else uploads) | {role: taken(Path(path or ""), self.scratch)}
        except InputError as error:
            yield None, {}, part("problem", text=error)
            return
        for html in self.show(uploads, methods, label, eye):
            yield None, uploads, html

    def show(self, uploads: Uploads, methods: list[str], label: str, eye: str) -> Iterator[str]:
        """Yield the result's HTML before each slow saliency map, and once more when all maps are drawn."""
        if not uploads:
            yield self._waiting()
            return
        try:
            with on_disk(uploads, self.scratch) as paths:
                source = Source(**{role.name: paths.get(role.name) for role in ROLES}, eye=eye or None)  # type: ignore[arg-type]
                prediction = self.predictor.predict_one(source, self.threshold)
                figures = first_figures(prediction)  # also decodes all that the maps need of the file
        except InputError as error:
            yield part("problem", text=error)
            return
        names = [upload.name for upload in uploads.values()]
        lacking = [title for role, title in self._roles().items() if role not in uploads]
        threshold = self.predictor.threshold if self.threshold is None else self.threshold
        shown = None if threshold is None else written(threshold)
        page = partial(part, "result", names=names, lacking=lacking, found=prediction, threshold=shown)
        maps = map_figures(self.predictor, prediction, methods, label)
        for method in methods:
            if method not in _QUICK:
                yield page(figures=figures, pending=METHODS[method])
            figures.append(next(maps))
        yield page(figures=figures, pending="")

    def _roles(self) -> dict[str, str]:
        if not (widefield := self.predictor.recipe.geometry.widefield):
            return {"image": "Optic disc crop" if self.predictor.recipe.geometry.disc_crops else "Fundus photograph"}
        return {role.name: f"{role.modality.capitalize()} image" for role in widefield.roles}

    def _waiting(self) -> str:
        ensemble = self.predictor.ensemble
        reasons = [reason for method in METHODS if (reason := why_not(ensemble, method))]
        if len(reasons) == len(METHODS):
            reasons = [] if self.predictor.rule.pictures else [f"No map can be drawn. {reasons[0]}"]
        return part("waiting", megabytes=self.max_upload_mb, reasons=reasons)
