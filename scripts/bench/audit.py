"""A whole `retinalab audit` with a cold cache, beside CleanVision's search for duplicates and odd images."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from common import Row, best_of, output_of, photographs

PEER = "import sys, cleanvision; cleanvision.Imagelab(sys.argv[1]).find_issues()"


def rows() -> Iterator[Row]:
    for count, size in ((200, (4288, 2848)), (3000, (512, 512))):
        with tempfile.TemporaryDirectory() as scratch:
            photographs(folder := Path(scratch, "data"), count, size)
            yield (
                f"The audit of {count} images of {size[0]} x {size[1]}, with its page",
                best_of(partial(_audit, folder), 2),
                "CleanVision",
                best_of(partial(output_of, [sys.executable, "-c", PEER, str(folder)]), 1),
            )


def _audit(folder: Path) -> None:
    shutil.rmtree(work := folder.with_name("work"), ignore_errors=True)
    places = (f"data.root={folder}", f"cache_dir={work}/cache", f"hydra.run.dir={work}/audit")
    output_of([sys.executable, "-m", "retinalab", "audit", "data=folder", *places])
