"""Thumbnail galleries of the audit's findings."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from retinalab.audit.finding import Finding
from retinalab.data.parallel import on_all_cores
from retinalab.errors import InputError
from retinalab.imaging.reading import ImageFile

_MOST_PER_GROUP = 6
_SIDE, _ENLARGED_SIDE = 200, 800
_ENLARGED_PIXELS = 50 * _ENLARGED_SIDE**2  # for each finding, which keeps a page of many sets to a few MB


def galleries(findings: list[Finding], root: Path, most_groups: int, enlarge: bool = False) -> list[dict[str, Any]]:
    """Return each finding's title, text, advice and groups of thumbnails, for a page's template.

    Args:
        findings: The findings to show.
        root: The folder of their files.
        most_groups: How many groups of each finding are shown.
        enlarge: Whether the pictures need the pixels to be enlarged.
    """
    return [_gallery(finding, root, most_groups, enlarge) for finding in findings]


def _gallery(finding: Finding, root: Path, most_groups: int, enlarge: bool) -> dict[str, Any]:
    images = finding.images
    images = images[images.group.isin(images.group.unique()[:most_groups])].groupby("group").head(_MOST_PER_GROUP)
    side = min(round((_ENLARGED_PIXELS / max(len(images), 1)) ** 0.5), _ENLARGED_SIDE) if enlarge else _SIDE
    jobs = [(root / file, side) for file in images.file]
    records = zip(images.to_dict("records"), list(on_all_cores(_thumbnail, jobs, "Drawing")), strict=True)
    groups: dict[Any, list[dict[str, Any]]] = {}
    for record, pixels in records:
        groups.setdefault(record["group"], []).append(record | {"pixels": pixels})
    return {
        "title": finding.title,
        "text": finding.text,
        "advice": finding.advice,
        "groups": list(groups.values()),
        "more": len(finding.images) - len(images),
    }


def _thumbnail(path: Path, side: int) -> np.ndarray | None:
    """Return a thumbnail of the uncropped image, since its shape and border may be the shortcut."""
    try:
        image = Image.fromarray(ImageFile(path).overview(side))
    except InputError:  # the finding already reports the unreadable file
        return None
    image.thumbnail((side, side))
    return np.asarray(image)
