"""Parallel processing of image files."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
from joblib import Parallel, delayed
from tqdm import tqdm

from retinalab.errors import InputError, listing


def on_all_cores[Result](
    work: Callable[..., Result],
    jobs: Sequence[tuple],
    title: str,
    processes: bool = False,
    unit: str = "image",
    workers: int = -1,
) -> Iterator[Result]:
    """Run `work(*job)` for each job in parallel, with a progress bar, and yield the results in order.

    There is one worker for each core, unless `workers` gives their number.
    """
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # one thread per image is faster than OpenCV's threading within an image
    try:
        parallel = Parallel(n_jobs=workers, prefer="processes" if processes else "threads", return_as="generator")
        results = parallel(delayed(work)(*job) for job in jobs)
        yield from tqdm(results, title, len(jobs), leave=False, unit=unit, disable=None)
    finally:
        cv2.setNumThreads(threads)


def refuse_unusable(outcomes: Iterable[str | None], total: int, kind: str) -> None:
    """Raise an InputError that lists the problems in `outcomes`, where None means that a file is usable."""
    if problems := [problem for problem in outcomes if problem]:
        raise InputError(
            f"{len(problems)} of {total} {kind} cannot be used. Replace them, or take them out of the data:\n  "
            + listing(problems, separator="\n  ")
        )
