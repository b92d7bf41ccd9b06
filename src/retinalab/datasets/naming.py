"""Pairing a public dataset's files by a part of their names."""

import pandas as pd

from retinalab.data.folders import FileTree


def by_group(files: FileTree, pattern: str) -> dict[str, str]:
    """Return the paths that match a regular expression by its first group, in lower case.

    Raises:
        InputError: If two paths have the same group, as the root then holds two copies of the dataset.
    """
    named: dict[str, str] = {}
    for match in files.matches(pattern):
        if (first := named.setdefault(match[1].casefold(), match.string)) != match.string:
            raise files.several([first, match.string])
    return named


def absent_files(rows: pd.DataFrame, *masks: str) -> pd.Series:
    """Return the column `absent` for rows that need their image and a file in each of the columns `masks`."""
    lacks_mask = ("the mask of " + rows.id).where(rows[list(masks)].isna().any(axis=1), "")
    return lacks_mask.where(rows.image.notna(), rows.id)
