"""Writes docs/worked-study.ipynb from docs/worked-study.md. Run it after changing that page."""

import json
import re
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "worked-study.md"
NOTEBOOK = PAGE.with_suffix(".ipynb")
_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n", re.M | re.S)


def notebook(markdown: str) -> dict[str, Any]:
    """Return a page as a notebook, in which its Python and shell blocks are code cells."""
    parts = _BLOCK.split(markdown)
    cells = [_cell("markdown", parts[0])]
    for language, code, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if language == "sh":  # Windows' shell knows only double quotes
            code = re.sub(r"^(?=\S)", "!", code.replace("'", '"'), flags=re.M)
        cells += [_cell("code", code) | {"execution_count": None, "outputs": []}, _cell("markdown", text)]
    return {
        "cells": [cell | {"id": f"cell-{place}"} for place, cell in enumerate(cells) if cell["source"]],
        "metadata": {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }


def _cell(kind: str, source: str) -> dict[str, Any]:
    return {"cell_type": kind, "metadata": {}, "source": source.strip().splitlines(keepends=True)}


if __name__ == "__main__":
    NOTEBOOK.write_text(json.dumps(notebook(PAGE.read_text("utf-8")), indent=1) + "\n", "utf-8")
