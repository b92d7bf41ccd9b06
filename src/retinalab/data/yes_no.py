"""Reading a column that says yes or no, in the many ways that clinics write those."""

import numpy as np
import pandas as pd

from retinalab.data.label_parsing import spelling_key, whole_numbers

_YES = "1 yes y true t + pos positive present ja j wahr oui vrai si sí sì sim verdadero tak да 是 有 阳性 ✓ ✔ ☑ √"
_NO = "0 no n false f neg negative absent none nein nee falsch non faux falso não nie нет 否 无 無 阴性 ☐"
_CROSSES = ["x", "\u00d7", "✗", "✘", "☒"]
DASHES = ["-", "--", "\u2013", "\u2014", "\u2212"]


def yes_or_no(column: pd.Series) -> pd.Series:
    """Return 1 for each cell that says yes, 0 for no, and NaN for any other.

    The column's own heading means yes too. A dash is no only beside `+`. A cross is no beside a tick, and yes in a
    column that has no other word for yes or no.
    """
    cells = pd.Series(column.unique(), dtype=object)
    keys = whole_numbers(cells.map(spelling_key).astype(object)).str.replace(r"^'(?=[+-])|(?<=\w)\.$", "", regex=True)
    heading, present = spelling_key(str(column.name)), set(keys)
    meanings = {heading: 1.0, f"no {heading}": 0.0} if heading else {}
    meanings |= dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
    if "+" in present:
        meanings |= dict.fromkeys(DASHES, 0.0)
    if present & set("✓✔√"):
        meanings |= dict.fromkeys(_CROSSES, 0.0)
    elif not present & set(meanings):
        meanings |= dict.fromkeys(_CROSSES, 1.0)
    return column.map(dict(zip(cells, (meanings.get(key, np.nan) for key in keys), strict=True))).astype(float)
