"""Expected failures as one message and an exit status. Anything else is a bug, and keeps its traceback."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from retinalab.failures import message


class AlreadyReported(Exception):
    """Raised when a job of a sweep has failed and its error has already been printed."""


def exit_if_expected(error: Exception) -> None:
    """Exit with a message if the user can fix the error, unless RETINALAB_DEBUG is set."""
    if message(error) and not os.environ.get("RETINALAB_DEBUG"):
        sys.exit(f"Error: {message(error)}")


@contextmanager
def reported() -> Iterator[None]:
    """Turn expected failures and interruptions in the block into a message and an exit status."""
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
        sys.exit("Some jobs failed; the others' results are kept. `retinalab resume SWEEP` repeats failed trainings.")
    except Exception as error:
        exit_if_expected(error)
        raise
