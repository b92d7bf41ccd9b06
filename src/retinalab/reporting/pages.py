"""Self-contained HTML pages. Templates escape all text, and a page can load nothing from outside itself."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from retinalab.files import write_text
from retinalab.reporting.wording import SCORE_NAMES, number, span


def write_page(path: Path, template: str, **content: Any) -> None:
    """Render a Jinja template with `content` as its variables, and write it to `path`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "span": span, "svg": _svg, "jpeg": _jpeg, "detail": _detail}
    write_text(path, environment.get_template(template).render(score_names=SCORE_NAMES, **content))


def _svg(content: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(content).decode()


def _jpeg(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def _detail(value: object) -> str:
    return "n/a" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
