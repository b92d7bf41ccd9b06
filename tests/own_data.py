"""Small datasets of a user's own, and the questions that they raise."""

import pandas as pd
import pytest

import layouts
from retinalab.datasets.own_table import OwnTable
from retinalab.questions import Unclear
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks


def load(root, module=OwnTable, masks=False, **settings):
    return module(root=root, **settings).sample_table(root.parent / "cache", Masks if masks else Classes)


def asked(root, module=OwnTable, **settings):
    """The likeliest answers to the questions with which the data is refused."""
    with pytest.raises(Unclear) as stop:
        load(root, module, **settings)
    return stop.value.settings


def table(root, count=24, **columns):
    """Write a table and its images. A short column repeats; the default label is the same in rows 0 and 1."""
    columns = {"image": [f"z{n}.png" for n in range(count)], "label": [0, 0, 1, 1]} | columns
    rows = pd.DataFrame(
        {name: [values[n % len(values)] for n in range(count)] for name, values in columns.items() if values}
    )
    for name in rows.get("image", ()):
        layouts.picture(root / name)
    rows.to_csv(root / "labels.csv", index=False)
    return root


def pairs(form="P{}", count=24):
    """Ids that each stand in two rows."""
    return [form.format(n // 2) for n in range(count)]
