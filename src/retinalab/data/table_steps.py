"""The steps from the rows that a dataset lists to a checked sample table."""

from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.digests import file_digests
from retinalab.data.folders import FileTree
from retinalab.data.patient_clues import likely_fellow_eyes
from retinalab.data.sample_table import SampleTable
from retinalab.data.standard_columns import IMAGE_COLUMNS, first_file, mask_columns
from retinalab.errors import InputError, listing
from retinalab.imaging.reading import is_image_file
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.base import Target


def check_samples(rows: pd.DataFrame, target: Target, files: FileTree, skip_missing: bool) -> SampleTable:
    """Return the usable rows as samples, with a note of whatever is left out.

    Args:
        rows: The dataset's rows. `left_out` holds the reason for not using a row, and `absent` names a file that
            was not found, where those columns exist.
    """
    unlisted = _unlisted(rows, files)
    reasons = rows.get("left_out", pd.Series("", rows.index)).fillna("")
    dropped, rows = rows[reasons != ""], rows[reasons == ""]
    samples = SampleTable.of(rows, target, files.root)
    table = samples.table
    if len(twice := table.id[table.id.duplicated()]):
        raise InputError(f"The data in {files.root} lists these images twice: {listing(twice)}. Keep one of each.")
    ids = dropped.get("id", pd.Series("", dropped.index)).fillna("").replace("", "an absent file")
    named = dropped.image.fillna("")
    for reason, images in named.where(named != "", ids).groupby(reasons[reasons != ""].to_numpy()):
        samples = samples.with_left_out(images, reason)
    unlabelled = table.label == ""
    samples = samples.with_left_out(unlisted, "have no row in the labels", listed=False)
    names = table.image.where(table.image != "", table.id)
    samples = samples.with_left_out(names[unlabelled], "have no label for this task")
    absent = table.id.where(first_file(table) == "", "")
    if "absent" in rows:
        absent = table.id.map(rows.set_index("id").absent).fillna("")
    if (missing := (absent != "") & ~unlabelled).any():
        if not skip_missing or (missing | unlabelled).all():
            raise InputError(
                f"{missing.sum()} of the {len(table)} listed images are not in {files.root}: "
                f"{listing(absent[missing])}. Check data.root and the names"
                + ("." if (missing | unlabelled).all() else ", or go on without them with data.skip_missing=true.")
            )
        samples = samples.with_left_out(absent[missing], "are not on disk")
    if unlabelled.all():
        raise InputError(f"None of the images in {files.root} has a label for this task. Check the labels.")
    return samples.take(np.flatnonzero(~unlabelled & ~missing))


def subsample(samples: SampleTable, limit: int | None) -> SampleTable:
    """Return about `limit` samples: whole patients, in the classes' and official parts' own proportions."""
    if limit is None or limit >= len(samples):
        return samples
    table = samples.table
    strata = table.groupby([table.label.groupby(samples.strata).transform("min"), "split"]).ngroup().to_numpy()
    ranks = random_ranks(table.patient.where(table.patient != "", table.id), "limit")
    subset = samples.take(np.flatnonzero(assign_parts(ranks, strata, [limit, len(table) - limit]) == 0))
    subset = subset.with_excluded(len(samples) - len(subset), "are outside the random subset of data.limit")
    return subset.with_note(f"This is a subset of {len(subset)} of the {len(samples)} images (data.limit).")


def add_digests(samples: SampleTable, cache_dir: Path) -> SampleTable:
    """Add the digests of each sample's files."""
    table, root = samples.table, samples.root
    images, masks = table[IMAGE_COLUMNS].to_numpy().tolist(), table[mask_columns(table)].to_numpy().tolist()
    digest = file_digests(root, [name for row in images + masks for name in row if name], cache_dir)
    # Other values make another mask.
    chosen = "|".join(" ".join(map(str, getattr(rule, "values", ()))) for rule in samples.mask_rules.values())
    mask_digests = ["+".join(digest.get(name, "") for name in row) + chosen for row in masks]
    samples = samples.with_columns(mask_digest=mask_digests)
    return samples.with_digests([[digest[name] for name in row if name] for row in images])


def balanced_rows(samples: SampleTable, rows: np.ndarray, most: int) -> np.ndarray:
    """Return up to `most` of the rows, half of the first class and half of the others, or none if a half is empty."""
    rows = rows[np.argsort(random_ranks(samples.table.id.iloc[rows], "kinds"))]
    halves = [rows[(samples.labels[rows] > 0) == kind][: most // 2] for kind in (False, True)]
    return np.concatenate(halves) if all(map(len, halves)) else rows[:0]


def shuffle_labels(samples: SampleTable, seed: int) -> SampleTable:
    """Permute the samples' labels in a way that depends only on the ids and the seed."""
    first = samples.first_rows(np.arange(len(samples)))
    order = first[np.argsort(random_ranks(samples.sample_ids.iloc[first], f"labels{seed or ''}"))]
    shuffled = samples.with_columns(label=samples.table.label.to_numpy()[order][samples.units])
    return shuffled.with_note("The labels were shuffled, as a control: every score should be at chance.")


def add_likely_patients(rows: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """Where there are no patient ids, pair the rows that seem to be one person's eyes, judging by all `columns`."""
    known = rows.reindex(columns=["patient", "eye"]).astype(object).fillna("")
    if (known.patient != "").any():
        return rows
    return rows.assign(likely_patient=rows.id.to_numpy()[likely_fellow_eyes(known.eye, columns)])


def index_by_id(columns: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """Return the rows of `columns` that have an id, under unique headings. Blank columns without one are dropped."""
    named: dict[str, pd.Series] = {}
    for place, (heading, column) in enumerate(columns.loc[ids.index].items(), 1):
        if heading or (column != "").any():
            named[heading if heading and heading not in named else f"{heading or 'column'}_{place}"] = column
    return pd.DataFrame(named, ids.index).set_axis(ids)


def _unlisted(rows: pd.DataFrame, files: FileTree) -> list[str]:
    """Return the images that lie beside the listed ones."""
    named = rows.reindex(columns=IMAGE_COLUMNS + mask_columns(rows)).astype(object).fillna("")
    listed, folders = set(named.to_numpy().ravel().tolist()), {path.rpartition("/")[0] for path in named.image if path}
    others = (path for path in files.paths if path not in listed and path.rpartition("/")[0] in folders)
    return [path for path in others if is_image_file(files.root / path)]
