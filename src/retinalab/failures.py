"""Error messages for the failures that a user can fix."""

import sys

from retinalab.errors import InputError
from retinalab.files import NO_ROOM


def message(error: BaseException) -> str | None:
    """Return the message for an expected failure, or None if the error is a bug."""
    if isinstance(error, InputError):
        return str(error)
    if (torch := sys.modules.get("torch")) and isinstance(error, torch.OutOfMemoryError):
        return (
            "The GPU ran out of memory. Choose a freer one with CUDA_VISIBLE_DEVICES, or take the CPU with "
            "--device cpu (for evaluate, device=cpu; for train, trainer.accelerator=cpu)."
        )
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
