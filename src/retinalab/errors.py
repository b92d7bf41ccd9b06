"""The error that commands show as a plain message."""

from collections.abc import Iterable
from difflib import get_close_matches

_EXAMPLES = " They include: "


class InputError(Exception):
    """A file or setting cannot be used. The message names it and says what to do."""


def listing(items: Iterable[object], most: int = 8, separator: str = ", ") -> str:
    """The first few items as text, with a count of the rest."""
    names = [str(item) for item in items]
    rest = [f"and {len(names) - most} more"] if len(names) > most else []
    return separator.join(names[:most] + rest)


def examples(items: Iterable[object]) -> str:
    """The end of a note that names samples. A report without images and ids leaves it off."""
    return f"{_EXAMPLES}{listing(items, 4)}."


def without_examples(notes: Iterable[str]) -> list[str]:
    return [note.partition(_EXAMPLES)[0] for note in notes]


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    close = get_close_matches(typed, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
