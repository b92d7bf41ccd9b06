"""Covariates: the clinical columns that a model sees beside the images."""

from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.column_values import as_text, group_key, without_values
from retinalab.data.demographics import sex_words
from retinalab.data.label_parsing import whole_numbers
from retinalab.data.measurements import Decimal, place_of, read_measurements
from retinalab.data.tables import find_column
from retinalab.data.yes_no import yes_or_no
from retinalab.errors import InputError, listing
from retinalab.settings import settings


@settings
class Covariate:
    """How one column becomes numbers. The encoding depends on nothing that is fitted to the values.

    Attributes:
        name: The column's heading.
        categories: Its categories, or None if it holds numbers.
        unit: The unit that its cells may name.
        unknown: The cells that stand for an unknown value, besides empty ones and the likes of `N/A`.
        decimal: Its decimal mark, if the user had to name it.
        codes: Numbers such as 999 that are refused, since they are no measurement and may stand for unknown.
        limits: The least and the greatest number that is like those of training.
    """

    name: str
    categories: tuple[str, ...] | None = None
    unit: str = ""
    unknown: tuple[str, ...] = ()
    decimal: Decimal | None = None
    codes: tuple[float, ...] = ()
    limits: tuple[float, float] | None = None

    @property
    def names(self) -> list[str]:
        """The names of its encoded columns. Two categories share one, and more have one each."""
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories[len(self.categories) == 2 :]]

    def known(self, column: pd.Series) -> pd.Series:
        """Return the cells as text, which is empty where the value is unknown."""
        return without_values(as_text(column), self.unknown)

    def encode(self, column: pd.Series) -> np.ndarray:
        """Return (rows, len(names)), with NaN where the value is unknown."""
        column = self.known(column)
        if self.categories is None:
            values, unread, _ = read_measurements(column, self.decimal, self.unit)
            for cells, problem in ((unread, "is no plain number"), (column[values.isin(self.codes)], "is implausible")):
                if len(cells):
                    raise InputError(f"{place_of(cells)}, which {problem}. Correct it, or leave the cell empty.")
            return values.to_numpy(float)[:, None]
        cells = in_standard_words(column, self.categories)
        places = {group_key(category): place for place, category in enumerate(self.categories)}
        found = cells.map({cell: places.get(group_key(cell)) for cell in cells.unique()}).to_numpy(float)[:, None]
        if len(new := cells[(cells != "") & np.isnan(found[:, 0])]):
            raise InputError(
                f"{place_of(new)}, and the model knows only {listing(self.categories, 20)}. Correct it, or leave the "
                "cell empty."
            )
        return np.where(np.isnan(found), np.nan, found == np.arange(len(self.categories)))[:, -len(self.names) :]


@settings
class Covariates:
    """The columns that a model sees. It is false if there are none.

    `Covariates(**dataclasses.asdict(covariates))` gives it back, also by way of JSON.
    """

    columns: tuple[Covariate, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.columns)

    @property
    def headings(self) -> list[str]:
        """The headings that a table must have."""
        return [column.name for column in self.columns]

    @property
    def names(self) -> list[str]:
        """The names of the encoded columns, such as `age` and `sex=male`."""
        return [name for column in self.columns for name in column.names]

    def far_from_training(self, encoded: np.ndarray) -> dict[str, np.ndarray]:
        """Return, by heading, the values among `encoded`, (samples, k), that lie outside their column's limits."""
        owners = (column for column in self.columns for _ in column.names)
        return {
            column.name: far
            for column, values in zip(owners, encoded.T, strict=True)
            if column.limits and len(far := values[(values < column.limits[0]) | (values > column.limits[1])])
        }

    def encode(self, table: pd.DataFrame, source: Path | str = "The table") -> np.ndarray:
        """Encode a table's rows.

        Args:
            table: Cells of any type under `headings`, in any letter case. Its index names the rows in messages.
            source: What to call the table in messages.

        Returns:
            (rows, len(names)) float32, with NaN where a value is unknown.
        """
        table, parts = table.rename(columns=str), [np.empty((len(table), 0))]
        table = table if table.index.is_unique else table.reset_index(drop=True)
        for covariate in self.columns:
            if (column := find_column(table, [covariate.name], Path(source))) is None:
                raise InputError(
                    f"{source} has no column '{covariate.name}', which the model needs. Add it, with empty cells "
                    "where it is unknown."
                )
            try:
                parts.append(covariate.encode(column))
            except InputError as error:
                raise InputError(f"{source}: {error}") from error
        return np.hstack(parts).astype(np.float32)


def in_standard_words(cells: pd.Series, categories: tuple[str, ...] | None = None) -> pd.Series:
    """Return categories with the words for the sexes as `female` and `male`, and those for yes and no as such.

    Args:
        cells: Text that is empty where the value is unknown.
        categories: The known categories. By default the cells must show that they are sexes, or yes and no.
    """
    cells = whole_numbers(cells)
    answers = yes_or_no(cells).map({0: "no", 1: "yes"}).fillna(cells)
    sexes = sex_words(cells)
    # Where M is mujer the letters stay, or a new patient's M would be read alone as male.
    is_spanish = categories is None and (sexes[cells.str.casefold() == "m"] == "female").any()
    if {"female", "male"} <= set(categories or sexes.unique()) and not is_spanish:
        return sexes
    return answers if set(categories or answers.unique()) - {""} == {"no", "yes"} else cells


def sample_means(encoded: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return (rows, k) in which each row has the mean of the known values of all the rows of its sample."""
    return pd.DataFrame(encoded).groupby(samples).transform("mean").to_numpy(np.float32) if encoded.size else encoded
