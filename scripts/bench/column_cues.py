"""How often the audit warns of a table's own columns, in simulated clinics with and without a site effect.

python scripts/bench/column_cues.py [DRAWS]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.audit.column_cues import column_shortcuts
from retinalab.data.sample_table import SampleTable
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import GLAUCOMA

PREVALENCES = {
    "50% at each site": (0.5, 0.5, 0.5),
    "15% at each site": (0.15,) * 3,
    "60%, 15% and 8%": (0.6, 0.15, 0.08),
}


def clinic(seed: int, patients: int, prevalences: tuple[float, ...]) -> SampleTable:
    """Return patients with one to four images, all of one label, which depends on nothing but the site."""
    random = np.random.default_rng(seed)
    site = random.integers(len(prevalences), size=patients)
    people = {
        "patient": np.arange(patients),
        "label": np.where(random.random(patients) < np.take(prevalences, site), *GLAUCOMA.classes[::-1]),
        "site": site,
        "camera": random.integers(2, size=patients),
        "photographer": random.integers(8, size=patients),
        "date": np.datetime64("2020-01-01") + random.integers(1461, size=patients),
        "age": random.integers(30, 90, patients),
        "sex": random.choice(["F", "M"], patients),
    }
    rows = pd.DataFrame(people).loc[np.repeat(np.arange(patients), random.integers(1, 5, patients))].astype(str)
    names = [f"{number}.jpg" for number in range(len(rows))]
    rows = rows.assign(id=names, image=names, eye=random.choice(["left", "right"], len(rows)))
    given = rows.set_index("id").drop(columns=["patient", "label", "image", "eye"])
    samples = replace(SampleTable.of(rows, Classes(GLAUCOMA), Path()), given=given)
    return samples.with_digests([[name] for name in samples.table.id])


def warns(samples: SampleTable) -> bool:
    return any(finding for _, finding in column_shortcuts(samples))


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for name, prevalences in PREVALENCES.items():
        for patients in (30, 100, 300):
            count = sum(warns(clinic(seed, patients, prevalences)) for seed in range(draws))
            print(f"{name}, {patients} patients: a warning in {count} of {draws} clinics", flush=True)
