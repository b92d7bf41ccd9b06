"""Covariates: the clinical columns that a model sees beside the images."""

from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.column_values import as_text, group_key
from retinalab.data.demographics import sex_words
from retinalab.data.label_parsing import whole_numbers
from retinalab.data.measurements import Decimal, place_of, read_measurements
from retinalab.data.tables import find_column
from retinalab.errors import InputError, listing
from retinalab.settings import settings


@settings
class Covariate:
    """How one column becomes numbers. It holds nothing that is fitted to the values.

    Attributes:
        name: The column's heading.
        categories: Its categories, or None if it holds numbers.
        unit: The unit that its cells may name.
        unknown: The cells that stand for an unknown value, besides empty ones and the likes of `N/A`.
        decimal: Its decimal mark, if the user had to name it.
    """

    name: str
    categories: tuple[str, ...] | None = None
    unit: str = ""
    unknown: tuple[str, ...] = ()
    decimal: Decimal | None = None

    @property
    def names(self) -> list[str]:
        """The names of its encoded columns. Two categories share one, and more have one each."""
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories[len(self.categories) == 2 :]]

    def encode(self, column: pd.Series) -> np.ndarray:
        """Return (rows, len(names)), with NaN where the value is unknown."""
        if self.categories is None:
            values, unread, _ = read_measurements(column, self.unknown, self.decimal, self.unit)
            if len(unread):
                raise InputError(f"{place_of(unread)}, which is no number. Correct it, or leave the cell empty.")
            return values.to_numpy(float)[:, None]
        cells = category_cells(column, self.unknown, are_sexes=self.categories == ("female", "male"))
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

    def encode(self, table: pd.DataFrame, source: Path | str = "The table") -> np.ndarray:
        """Encode a table's rows.

        Args:
            table: Cells of any type under `headings`, in any letter case. Its index names the rows in messages.
            source: What to call the table in messages.

        Returns:
            (rows, len(names)) float32, with NaN where a value is unknown.
        """
        table, parts = table.rename(columns=str), [np.empty((len(table), 0))]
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


def category_cells(column: pd.Series, unknown: tuple[str, ...], are_sexes: bool) -> pd.Series:
    """Return a column as text that is empty where it is unknown. Words for the sexes become `female` and `male`."""
    cells, codes = whole_numbers(as_text(column)), set(map(group_key, unknown))
    cells = cells.mask(cells.isin([cell for cell in cells.unique() if group_key(cell) in codes]), "")
    return sex_words(cells) if are_sexes else cells


def sample_means(encoded: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return (rows, k) in which each row has the mean of the known values of all the rows of its sample."""
    return pd.DataFrame(encoded).groupby(samples).transform("mean").to_numpy(np.float32) if encoded.size else encoded
