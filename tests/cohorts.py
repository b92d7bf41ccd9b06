"""Sample tables with no files behind them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.sample_table import DatasetInfo, SampleTable
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme


def clinic(seed=0, patients=120, sites=4, classes=2):
    """Two eyes a patient, who mostly share their label. No other column has to do with it."""
    random = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "patient": [f"P{number}" for number in range(patients)],
            "label": random.permutation(patients) % classes,
            "Age": random.integers(30, 90, patients),
            "Sex": random.choice(["F", "M"], patients),
            "Site": [f"Site {number}" for number in random.permutation(patients) % sites],
            "Date": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1461, patients), "D"),
        }
    )
    rows = people.merge(pd.Series(["L", "R"], name="eye"), how="cross")
    rows["label"] = rows.label.mask(random.random(len(rows)) < 0.1, random.integers(classes, size=len(rows)))
    return rows.assign(image=rows.patient + "_" + rows.eye, Date=rows.Date.dt.strftime("%Y-%m-%d")).astype(str)


def samples_of(rows, content="image"):
    """The table that `data=csv` would give. Rows with the same `content` are copies of one image."""
    rows = rows.assign(id=rows.image).set_index("id", drop=False)
    target = Classes(LabelScheme.of("", *sorted(rows.label.unique())))
    samples = replace(SampleTable.of(rows.reset_index(drop=True), target, Path()), given=rows.drop(columns="id"))
    samples = replace(samples, info=DatasetInfo("the clinic", standard_columns=("image", "label", "patient", "eye")))
    return samples.with_digests([[name] for name in rows[content][samples.table.id]])
