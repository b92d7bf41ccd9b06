"""From the rows that a dataset lists to a checked sample table."""

import posixpath

import numpy as np
import pandas as pd

from retinalab.data.dealing import deal, shuffled_ranks
from retinalab.data.folders import IMAGE, FileTree
from retinalab.data.samples import Samples
from retinalab.data.scales import Scale
from retinalab.errors import InputError, listing


def checked_samples(rows: pd.DataFrame, scale: Scale, files: FileTree, skip_missing: bool) -> Samples:
    """Whatever is left out is noted. A row's `absent` column, if any, names a file that was not found."""
    samples = Samples.of(rows, scale, files.root)
    table = samples.table
    if len(twice := table.id[table.id.duplicated()]):
        raise InputError(f"The data in {files.root} lists these images twice: {listing(twice)}. Keep one of each.")
    if unlisted := _unlisted(table, files):
        samples = samples.noting(f"{len(unlisted)} images have no row in the labels: {listing(unlisted, 4)}.")
    if (unlabelled := table.label == "").any():
        samples = samples.noting(
            f"{unlabelled.sum()} images have no label for this task and were left out: "
            f"{listing(table.id[unlabelled], 4)}."
        )
    absent = table.id.where((table.image == "") & (table.faf == ""), "")
    if "absent" in rows:
        absent = table.id.map(rows.set_index("id").absent).fillna("")
    if (missing := (absent != "") & ~unlabelled).any():
        problem = f"{missing.sum()} of the {len(table)} listed images are not in {files.root}"
        if not skip_missing or (missing | unlabelled).all():
            raise InputError(
                f"{problem}: {listing(absent[missing])}. "
                "Check data.root, or go on without them with data.skip_missing=true."
            )
        samples = samples.noting(f"{problem} and were left out: {listing(absent[missing], 4)}.")
    return samples.take(np.flatnonzero(~unlabelled & ~missing))


def limited(samples: Samples, limit: int | None) -> Samples:
    """About `limit` samples: whole patients, in the classes' and official parts' own proportions."""
    if limit is None or limit >= len(samples):
        return samples
    table = samples.table
    strata = table.groupby(["label", "split"]).ngroup().to_numpy()
    ranks = shuffled_ranks(table.patient.where(table.patient != "", table.id), "limit")
    subset = samples.take(np.flatnonzero(deal(ranks, strata, [limit, len(table) - limit]) == 0))
    return subset.noting(f"This is a subset of {len(subset)} of the {len(samples)} images (data.limit).")


def with_shuffled_labels(samples: Samples) -> Samples:
    order = np.argsort(shuffled_ranks(samples.table.id, "labels"))
    shuffled = samples.with_columns(label=samples.table.label.to_numpy()[order])
    return shuffled.noting("The labels were shuffled, as a control: every score should be at chance.")


def _unlisted(table: pd.DataFrame, files: FileTree) -> list[str]:
    """Images that lie beside the listed ones."""
    listed = {*table.image, *table.faf} - {""}
    folders = {posixpath.dirname(path) for path in listed}
    return [p for p in files.find(f"[^/]*{IMAGE}") if p not in listed and posixpath.dirname(p) in folders]
