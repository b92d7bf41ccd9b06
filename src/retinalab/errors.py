"""The errors that commands show as plain messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A file or setting cannot be used. The message names it and says what to do."""


class SharedError(InputError):
    """Raised by every process of a group at the same point."""


class LoneError(Exception):
    """A failure that the other processes know nothing of. This one must exit, or a sweep's next job would hang."""


def listing(items: Iterable[object], most: int = 8, separator: str = ", ") -> str:
    """Return the first `most` items as text, with a count of the rest."""
    names = [str(item) for item in items]
    rest = [f"and {len(names) - most} more"] if len(names) > most else []
    return separator.join(names[:most] + rest)


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or an empty text."""
    close = get_close_matches(typed, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
