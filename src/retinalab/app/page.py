"""The page's Gradio components. Their events run in the browser, where page.js holds all that is known of a patient."""

from functools import partial
from pathlib import Path

import gradio as gr

from retinalab.app.results import box_titles, part
from retinalab.data.covariates import Covariate
from retinalab.inference.predictor import Predictor
from retinalab.inference.saliency.maps import meaningful_methods, usual_method, why_not
from retinalab.inference.saliency.names import GENERAL_METHODS, METHODS
from retinalab.reporting.model_card import model_card

_SIDES = [("Tell from the disc", ""), ("Left", "left"), ("Right", "right")]


def build_page(predictor: Predictor, max_upload_mb: int, launch: str) -> gr.Blocks:
    """Create the components for one model, and connect them to page.js, which sends `launch` with each request."""
    card, boxes = model_card(predictor.run, predictor.ensemble), box_titles(predictor)
    covariates, possible = predictor.covariates.columns, meaningful_methods(predictor.ensemble)
    ticked = [usual_method(predictor.ensemble)] if possible else []
    takes_patient, asks_side = predictor.unit == "patient", bool(boxes and predictor.recipe.geometry.widefield)
    waits = takes_patient or asks_side or bool(covariates)  # until the user says that all belongs to one sample
    settings = {
        "launch": launch,
        "megabytes": max_upload_mb,
        "roles": list(boxes),
        "hasCovariates": bool(covariates),
        "titles": METHODS,
        "methods": ticked,
        "takesPatient": takes_patient,
        "asksSide": asks_side,
        "waitsForPredict": waits,
    }
    html = partial(gr.HTML, js_on_load=None, apply_default_css=False)
    with gr.Blocks(title="retinalab", analytics_enabled=False, fill_width=True) as blocks:
        html(part("heading", card=card))
        with gr.Column(elem_id="layout"):
            with gr.Column(elem_id="sample"):
                html(part("boxes", titles=boxes, settings=settings))
                side = gr.Dropdown(_SIDES, value="", label="Eye", visible=asks_side)
                fields = [side, *map(_field, covariates)]
                with gr.Row():
                    button = partial(gr.Button, size="md", min_width=160)
                    another = button("Add another eye", visible=takes_patient and asks_side)
                    predict = button("Predict", variant="primary", visible=waits)
                    forget = button(f"Forget this {'patient' if takes_patient or not boxes else 'eye'}")
            script = Path(__file__).with_name("page.js").read_text("utf-8")
            answers = html(part("answers"), js_on_load=script, settings=settings, elem_id="answers")
            with gr.Column(elem_id="aside"):
                choices = [(METHODS[method], method) for method in possible]
                methods = gr.CheckboxGroup(choices, value=ticked, label="Maps", visible=bool(possible))
                classes = [("What was predicted", ""), *((name, name) for name in predictor.classes)]
                label = gr.Dropdown(classes, value="", label="Explain", visible=bool(possible and classes[2:]))
                html(part("about", card=card, folder=predictor.run.resolve().name, reasons=_missing_maps(predictor)))

        on = partial(gr.on, fn=None, trigger_mode="multiple", api_visibility="private")
        on(predict.click, inputs=fields, js="(...values) => { page.predict(...values); }")
        on(another.click, inputs=side, outputs=side, js="(side) => (page.closeEye(side), '')")
        on(forget.click, js="() => { page.forget(); }")
        on([methods.input, label.input], inputs=[methods, label], js="(...chosen) => { page.chooseMaps(...chosen); }")
        on(answers.select, outputs=[methods, label], js="() => [page.wanted().methods, page.wanted().label]")
        on(answers.clear, outputs=fields, js=f"() => {[''] * len(fields) if covariates else repr('')}")
    return blocks


def _field(covariate: Covariate) -> gr.Dropdown | gr.Textbox:
    label = f"{covariate.name} ({covariate.unit})" if covariate.unit else covariate.name
    if covariate.categories is None:
        return gr.Textbox(
            "", label=label, placeholder="Unknown", html_attributes=gr.InputHTMLAttributes(autocomplete="off")
        )
    return gr.Dropdown([("Unknown", ""), *((name, name) for name in covariate.categories)], value="", label=label)


def _missing_maps(predictor: Predictor) -> list[str]:
    """Return the reasons why some saliency methods are not offered."""
    reasons = [reason for method in GENERAL_METHODS if (reason := why_not(predictor.ensemble, method))]
    if meaningful_methods(predictor.ensemble):
        return reasons
    return [f"No map can be drawn. {reasons[0]}"] if predictor.uses_images and not predictor.rule.pictures else []
