"""Expected failures as one message and an exit status. Anything else is a bug, and keeps its traceback."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from retinalab.errors import InputError


class AlreadyReported(Exception):
    """A sweep's job failed, and has said why."""


def message(error: BaseException) -> str | None:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" ({error.filename})" if error.filename else ""
        return f"The disk is full{where}. Free some space or move cache_dir; `retinalab resume` goes on with a run."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    return None


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        # Lightning turns Ctrl-C into status 1, and SIGTERM into status 0.
        ctrl_c = isinstance(stop, KeyboardInterrupt) or isinstance(stop.__context__, KeyboardInterrupt)
        if not ctrl_c and type(stop) is SystemExit:
            raise
        print("\nStopped. `retinalab resume RUN` goes on with a training.", file=sys.stderr)
        sys.exit(130 if ctrl_c else 143)
    except AlreadyReported:
        sys.exit("Some jobs failed; the others' results are kept. `retinalab resume SWEEP` runs the failed ones again.")
    except Exception as error:
        if message(error) is None or os.environ.get("RETINALAB_DEBUG"):
            raise
        sys.exit(f"Error: {message(error)}")
