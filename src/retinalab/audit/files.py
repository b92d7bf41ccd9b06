"""Files that are of no use as photographs of a retina."""

from collections.abc import Iterator, Mapping

import numpy as np

from retinalab.audit.finding import Finding, shown
from retinalab.data.samples import Samples


def unreadable(samples: Samples, problems: Mapping[int, str]) -> Iterator[Finding]:
    if problems:
        text = f"Images that cannot be read: {len(problems)}. A run is refused until they are replaced or taken out."
        reasons = [problem.removeprefix(f"{samples.root}/") for problem in problems.values()]
        yield Finding("Unreadable images", text, shown(samples, problems, remarks=reasons).assign(file=""))


def no_retina(samples: Samples, rows: np.ndarray, traits: np.ndarray) -> Iterator[Finding]:
    """`rows` and `traits` have an entry for each file."""
    if len(files := np.flatnonzero(traits["objection"] != b"")):
        names = samples.table[["image", "faf"]].to_numpy().ravel()
        images = shown(samples, rows[files], remarks=traits["objection"][files].astype(str))
        text = f"Images that seem to show no retina: {len(files)}. They are used all the same, so look at them."
        yield Finding("No retina", text, images.assign(file=names[names != ""][files]))
