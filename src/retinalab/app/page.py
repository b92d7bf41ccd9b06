"""The web app's Gradio components and event handlers."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gradio as gr
from PIL import Image

from retinalab.app.results import first_figures, map_figures, part
from retinalab.app.session import Session, Superseded, Uploads
from retinalab.app.uploads import Upload, on_disk, taken
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.errors import InputError
from retinalab.imaging.source import ROLES, Source
from retinalab.inference.predictor import Predictor
from retinalab.inference.saliency.maps import meaningful_methods, why_not
from retinalab.inference.saliency.names import METHODS
from retinalab.targets.thresholds import written

_FORGET_AFTER = 15 * 60  # seconds for which an image stays in memory, so that other maps can be drawn of it
_SWEEP = 30  # seconds after which an unclaimed upload is deleted
_MAX_FILES = 20  # in one drop; each result holds its pictures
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
            session, attempt = gr.State(Session(), time_to_live=_FORGET_AFTER), gr.Number(precision=0, visible=False)
            with gr.Row():
                boxes = {
                    role: gr.File(
                        label=label, file_count="multiple", height=170, elem_id=role, elem_classes="upload-box"
                    )
                    for role, label in self._roles().items()
                }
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
                        side = gr.Dropdown(sides, value="", label="Eye", visible=bool(widefield))
                    predict = gr.Button("Predict", variant="primary", visible=bool(widefield))
            result = gr.HTML(part("answer", attempt=0, parts=[self._waiting()]), elem_id="result", padding=False)
            clear = gr.Button("Forget this eye", size="sm")

            # Requests are noted at once, so that they can interrupt a slow map, and no upload waits until it expires.
            event = {"api_visibility": "private", "trigger_mode": "multiple", "show_progress": "hidden"}
            on = partial(gr.on, concurrency_limit=None, **event)
            dropped, pressed = "(n, ...x) => [attempts.of('{}'), ...x]", "(n, ...x) => [attempts.next(), ...x]"
            requests = [
                on(
                    box.upload,
                    partial(self.receive, role),
                    [attempt, box, session],
                    [session, box],
                    js=dropped.format(role),
                )
                for role, box in boxes.items()
            ]
            requests += [
                on(predict.click, self.submit, [attempt, side, session], [session, side], js=pressed),
                on(clear.click, self.forget, [attempt, session], [session, side], js=pressed),
                on([methods.change, label.change], Session.interrupt, session),
            ]
            for request in requests:
                # One at a time: Grad-CAM and guided backpropagation put hooks on the shared model.
                request.then(self.show, [session, methods, label], result, concurrency_id="model", **event)
        return blocks

    def warm_up(self) -> None:
        """Run one prediction, so that the first user does not wait for torch and the decoders to initialise."""
        encoded = io.BytesIO()
        Image.fromarray(draw_fundus(0, "right", size=256).image).save(encoded, "JPEG")
        methods = [method for method in meaningful_methods(self.predictor.ensemble) if method == "gradcam"]
        list(self.show(Session(eyes=[{role: Upload("", encoded.getvalue()) for role in self._roles()}]), methods, ""))

    def receive(self, role: str, attempt: int, paths: list[str] | None, session: Session) -> tuple[Session, None]:
        """Take the files of one drop into the session, and empty their box."""
        # A late upload is read too, which deletes it, but into a session that is thrown away.
        self._take(role, attempt, paths, session if attempt > session.closed else Session())
        return session, None

    def _take(self, role: str, attempt: int, paths: list[str] | None, session: Session) -> None:
        staged, is_widefield = session.staged, bool(self.predictor.recipe.geometry.widefield)
        session.restart(attempt)
        try:
            uploads = [taken(Path(path), self.scratch) for path in dict.fromkeys(paths or [""])]
            if len(uploads) > (most := 1 if is_widefield else _MAX_FILES):
                raise InputError(f"This box takes {most} at a time, not {len(uploads)}. For many, use `predict`.")
        except InputError as error:
            session.problem = str(error)
        else:
            if is_widefield:
                session.staged = staged | {role: uploads[0]}
            else:
                session.eyes = [{role: upload} for upload in uploads]

    def submit(self, attempt: int, side: str, session: Session) -> tuple[Session, str]:
        """Make the staged files the eye to show, and reset the choice of eye for the next one."""
        before = copy(session)
        session.restart(attempt)
        if attempt > before.attempt + 1:  # a drop has not arrived, so the files may not be those that the user means
            session.staged = before.staged
            return session, side
        if before.staged:
            session.eyes, session.side = [before.staged], side
        else:  # pressed again, as in a double click
            session.eyes, session.side = before.eyes, side or before.side
        session.closed = attempt
        return session, ""

    def forget(self, attempt: int, session: Session) -> tuple[Session, str]:
        """Drop all that is known of the eye, and reset the choice of eye."""
        session.restart(attempt)
        session.closed = attempt
        return session, ""

    def show(self, session: Session, methods: list[str], label: str) -> Iterator[str]:
        """Yield the answer's HTML each time that it has grown, until it is whole or the page asks for another."""
        asked, parts = copy(session), list[str]()
        answer = partial(part, "answer", attempt=asked.attempt)
        if not asked.eyes:
            yield answer(parts=[part("problem", text=asked.problem) if asked.problem else self._waiting(asked.staged)])
        for uploads in asked.eyes:
            parts.append("")
            with suppress(Superseded):
                for parts[-1] in self._result(uploads, asked.side, methods, label, partial(session.check, asked.turn)):
                    yield answer(parts=parts)

    def _result(
        self, uploads: Uploads, side: str, methods: list[str], label: str, check: Callable[[], None]
    ) -> Iterator[str]:
        """Yield one eye's HTML before each slow saliency map, and once more when all maps are drawn."""
        check()
        try:
            with on_disk(uploads, self.scratch) as paths:
                source = Source(**{role.name: paths.get(role.name) for role in ROLES}, eye=side or None)  # type: ignore[arg-type]
                prediction = self.predictor.predict_one(source, self.threshold)
                figures = first_figures(prediction)  # also decodes all that the maps need of the file
        except InputError as error:
            yield part("problem", text=error)
            return
        names = [uploads[role].name for role in self._roles() if role in uploads]
        lacking = [title for role, title in self._roles().items() if role not in uploads]
        threshold = self.predictor.threshold if self.threshold is None else self.threshold
        shown = None if threshold is None else written(threshold)
        page = partial(part, "result", names=names, side=side, lacking=lacking, found=prediction, threshold=shown)
        maps = map_figures(self.predictor, prediction, methods, label)
        for method in methods:
            if method not in _QUICK:
                yield page(figures=figures, pending=METHODS[method])
            # A slow map runs the network many times, and each time is a chance to stop.
            with self.predictor.ensemble.models[0].network.register_forward_pre_hook(lambda *_: check()):
                figures.append(next(maps))
        yield page(figures=figures, pending="")

    def _roles(self) -> dict[str, str]:
        if not (widefield := self.predictor.recipe.geometry.widefield):
            return {"image": "Optic disc crop" if self.predictor.recipe.geometry.disc_crops else "Fundus photograph"}
        return {role.name: f"{role.modality.capitalize()} image" for role in widefield.roles}

    def _waiting(self, staged: Uploads | None = None) -> str:
        if staged:
            return part("staged", files={title: staged.get(role) for role, title in self._roles().items()})
        ensemble = self.predictor.ensemble
        reasons = [reason for method in METHODS if (reason := why_not(ensemble, method))]
        if len(reasons) == len(METHODS):
            reasons = [] if self.predictor.rule.pictures else [f"No map can be drawn. {reasons[0]}"]
        return part("waiting", megabytes=self.max_upload_mb, reasons=reasons)
