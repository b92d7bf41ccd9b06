"""`retinalab cache`: show or prune the cache."""

import argparse
import shutil
from itertools import groupby
from pathlib import Path

from retinalab.files import default_cache_dir


def main(arguments: list[str]) -> None:
    """Print the size of each part of the cache, after pruning it if asked."""
    parser = argparse.ArgumentParser(
        prog="retinalab cache",
        description="Show the cache of prepared images, masks and features. `prune` deletes what other versions of "
        "retinalab or its libraries made. Whatever is deleted is computed again when needed; do not prune while a "
        "run is going.",
    )
    parser.add_argument("action", nargs="?", choices=("show", "prune"), default="show")
    parser.add_argument("--dir", type=Path, default=default_cache_dir(), help="a run's cache_dir (%(default)s)")
    parser.add_argument("--days", type=float, help="also prune what no run has used for this many days; 0 is all")
    options = parser.parse_args(arguments)

    from retinalab.data.cache_folders import cache_folders
    from retinalab.data.store import megabytes
    from retinalab.reporting.terminal import print_table

    cache_dir = options.dir.expanduser()
    folders = list(cache_folders(cache_dir))
    unwanted = {each for each in folders if each.stale or (options.days is not None and each.idle_days >= options.days)}
    freed = megabytes(sum(each.size for each in unwanted))
    if options.action == "prune":
        for each in unwanted:
            shutil.rmtree(each.path)
        folders = [each for each in folders if each not in unwanted]
    rows = [
        [
            kind,
            str(len(group)),
            megabytes(sum(each.size for each in group)),
            megabytes(sum(each.size for each in group if each.stale)),
            f"{min(each.idle_days for each in group):.0f}",
        ]
        for kind, same in groupby(folders, lambda each: each.kind)
        for group in [list(same)]
    ]
    below = f"Freed {freed}." if options.action == "prune" else f"`prune` would free {freed}." * bool(unwanted)
    total = f"{megabytes(sum(each.size for each in folders))} in all"
    print_table(f"The cache at {cache_dir}", total, ["", "Settings", "Size", "Stale", "Days unused"], rows, below, [])
