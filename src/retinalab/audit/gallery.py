"""Thumbnail galleries of the audit's findings."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from retinalab.audit.finding import Finding
from retinalab.data.parallel import on_all_cores
from retinalab.errors import InputError
from retinalab.imaging.reading import ImageFile

_SIDE, _MOST_PER_GROUP = 200, 6


def galleries(findings: list[Finding], root: Path, most_groups: int) -> list[dict[str, Any]]:
    """Return each finding's title, text and up to `most_groups` groups of thumbnails, for the page's template."""
    return [_gallery(finding, root, most_groups) for finding in findings]


def _gallery(finding: Finding, root: Path, most_groups: int) -> dict[str, Any]:
    images = finding.images
    images = images[images.group.isin(images.group.unique()[:most_groups])].groupby("group").head(_MOST_PER_GROUP)
    jobs = [(root / file,) for file in images.file]
    records = zip(images.to_dict("records"), list(on_all_cores(_thumbnail, jobs, "Drawing")), strict=True)
    groups: dict[Any, list[dict[str, Any]]] = {}
    for record, pixels in records:
        groups.setdefault(record["group"], []).append(record | {"pixels": pixels})
    return {
        "title": finding.title,
        "text": finding.text,
        "groups": list(groups.values()),
        "more": len(finding.images) - len(images),
    }


def _thumbnail(path: Path) -> np.ndarray | None:
    """Return a thumbnail of the uncropped image, since its shape and border may be the shortcut."""
    try:
        image = Image.fromarray(ImageFile(path).overview(_SIDE))
    except InputError:  # the finding already reports the unreadable file
        return None
    image.thumbnail((_SIDE, _SIDE))
    return np.asarray(image)
