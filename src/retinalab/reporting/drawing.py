"""The style of all figures, and saving each in several formats from one layout."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler

COLOURS = ["#0b6e99", "#d1600f", "#1a8a5c", "#b0457f", "#7a5fc0", "#a58300", "#4aa3cf", "#555555"]
GREY = "#8a8f98"
DPI = 300
_STYLE = {
    "axes.formatter.limits": (-3, 6),  # smaller numbers share a factor, or their labels would overlap
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.dpi": DPI,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "retinalab",  # the same figure then gives the same file
    "text.parse_math": False,  # class names are users' text
}
# For the scripts that matplotlib's own font lacks.
_OTHER_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "WenQuanYi Zen Hei")
_OPTIONS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},
    "tiff": {"pil_kwargs": {"compression": "tiff_lzw"}},
}


def rendered(draw: Callable[[], Figure], formats: Sequence[str] = ("svg",)) -> dict[str, bytes]:
    """Draw a figure once, in the report's style, and return its file in each format."""
    with _style():
        figure, files = draw(), {}
        box = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer()).padded(0.06)
        for name in formats:
            content = io.BytesIO()
            figure.savefig(content, format=name, dpi=DPI, bbox_inches=box, **_OPTIONS.get(name, {}))
            files[name] = content.getvalue()
    return files


def label(text: str, longest: int = 32) -> str:
    """Return a user's text on one line, without control characters, and shortened in the middle if it is long."""
    text = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return text if len(text) <= longest else f"{text[: longest - 11]}…{text[-10:]}"


@contextmanager
def _style() -> Iterator[None]:
    """Apply our style over matplotlib's defaults, whatever the caller has set."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    style: Any = defaults | _STYLE | {"font.family": _fonts()}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["sans-serif", *(name for name in _OTHER_FONTS if name in installed)]
