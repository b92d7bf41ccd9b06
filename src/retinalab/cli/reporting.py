"""Expected failures as one message and an exit status. Anything else is a bug, and keeps its traceback."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from retinalab.errors import InputError
from retinalab.files import NO_ROOM


class AlreadyReported(Exception):
    """A sweep's job failed, and has said why."""


def message(error: BaseException) -> str | None:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return (
            f"There is no room for {error.filename or 'a temporary file'} ({error.strerror}). Free some space or use "
            "another disk, then repeat the command. `retinalab resume RUN` goes on with a training that has begun."
        )
    if isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
        return f"{error.strerror}. Free some space there, or set TMPDIR to a folder on another disk."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    return None


@contextmanager
def reported() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the output's encoding may lack a name's letters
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
