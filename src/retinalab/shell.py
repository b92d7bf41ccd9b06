"""Arguments written so that they can be pasted into the user's shell."""

import re
import shlex
import sys
from collections.abc import Iterable


def command_line(arguments: Iterable[str]) -> str:
    """Join arguments with spaces, and quote those that need it in this system's shell."""
    return " ".join(map(_for_windows, arguments)) if sys.platform == "win32" else shlex.join(arguments)


def _for_windows(argument: str) -> str:
    """Quote an argument for the Command Prompt, to which single quotes are ordinary characters, and for PowerShell."""
    if re.fullmatch(r"[\w=+./\\:-]+", argument):
        return argument
    if set(argument) & set('"$`%'):
        # The two shells have no common way to keep these. This is PowerShell's, which is the default shell.
        return "'" + argument.replace("'", "''") + "'"
    return '"' + re.sub(r"(\\+)$", r"\1\1", argument) + '"'  # a last backslash would escape the quote
