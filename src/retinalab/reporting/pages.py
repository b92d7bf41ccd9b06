"""Self-contained HTML pages. Templates escape all text, and a page can load nothing from outside itself."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from retinalab.evaluation.score_names import score_name
from retinalab.files import write_text
from retinalab.reporting.tables import Estimate, Level
from retinalab.reporting.wording import number, span


def write_page(path: Path, template: str, **content: Any) -> None:
    """Render a Jinja template with `content` as its variables, and write it to `path`."""
    write_text(path, render_page(template, **content))


def render_page(template: str, **content: Any) -> str:
    """Render a Jinja template with `content` as its variables."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "span": span, "score_name": score_name, "svg": _svg, "jpeg": _jpeg}
    environment.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    environment.tests["level"] = lambda cell: isinstance(cell, Level)
    return environment.get_template(template).render(**content)


def _svg(content: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(content).decode()


def _jpeg(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
