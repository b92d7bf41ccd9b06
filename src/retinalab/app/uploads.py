"""Uploads are held in memory. They touch the disk only while they are read."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from retinalab.errors import InputError


@dataclass(frozen=True)
class Upload:
    """The name and content of an uploaded file."""

    name: str
    content: bytes


def taken(path: Path, scratch: Path) -> Upload:
    """Read a file that Gradio has received, and delete it."""
    if scratch.resolve() not in path.resolve().parents or not path.is_file():
        raise InputError("The upload did not arrive. Drop the image in again.")
    upload = Upload(path.name, path.read_bytes())
    path.unlink()
    with suppress(OSError):  # the folder is named after the content, and another upload may share it
        path.parent.rmdir()
    return upload


@contextmanager
def on_disk(uploads: dict[str, Upload], scratch: Path) -> Iterator[dict[str, Path]]:
    """Write the uploads to temporary files and yield their paths by role. Errors give the original file names."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))
            paths = {role: Path(folder) / role for role in uploads}
            for role, path in paths.items():
                path.write_bytes(uploads[role].content)
        except OSError as error:
            raise InputError(
                f"The image cannot be put in {scratch} ({error.strerror}). Free some space there, or serve with TMPDIR "
                "set to another disk."
            ) from error
        try:
            yield paths
        except InputError as error:
            message = str(error)
            for role, path in paths.items():
                message = message.replace(str(path), uploads[role].name)
            raise InputError(message) from error
