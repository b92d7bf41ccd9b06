"""What the page sends. Uploads are held in memory, and touch the disk only while they are read."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from starlette.requests import Request

from retinalab.errors import InputError
from retinalab.imaging.source import ROLES, Source

_LARGE_FILES = 8  # a request may be as large as this many files of the largest size


@dataclass(frozen=True)
class Upload:
    """The name and content of an uploaded file."""

    name: str
    content: bytes


@dataclass
class Eye:
    """One eye's files by the name of their role, and `left` or `right` if the user chose a side."""

    files: dict[str, Upload] = field(default_factory=dict)
    side: str = ""


@dataclass(frozen=True)
class Submission:
    """One sample, and what is asked about it.

    Attributes:
        eyes: Its images. Only a model of patients takes more than one.
        covariates: What was typed for each covariate, by its place among the model's.
        method, label, which: For a saliency map, as in `Predictor.explain`.
    """

    eyes: list[Eye]
    covariates: dict[str, str] = field(default_factory=dict)
    method: str = ""
    label: str = ""
    which: int = 0


async def read_submission(request: Request, max_upload_mb: int) -> Submission:
    """Read the form that page.js sends, whose fields are `N.ROLE` and `N.side` for each eye, and `covariate.N`."""
    eyes, covariates = defaultdict[str, Eye](Eye), {}
    if float(request.headers.get("content-length", "inf")) > (most := _LARGE_FILES * max_upload_mb) * 2**20:
        raise InputError(f"One sample's files may have {most} MB together. For more, use `retinalab predict`.")
    with _room_in(tempfile.gettempdir()):  # a large file is spooled to a temporary one that has no name
        async with request.form() as form:
            for key, value in form.items():
                group, _, name = key.partition(".")
                if not isinstance(value, str):
                    if (value.size or 0) > max_upload_mb * 2**20:
                        raise InputError(f"{value.filename} is larger than {max_upload_mb} MB.")
                    eyes[group].files[name] = Upload(value.filename or "", await value.read())
                elif group == "covariate":
                    covariates[name] = value
                else:
                    eyes[group].side = value
    asked = request.query_params.get
    return Submission(list(eyes.values()), covariates, asked("method", ""), asked("label", ""), int(asked("which", 0)))


@contextmanager
def on_disk(eyes: list[Eye], scratch: Path) -> Iterator[list[Source]]:
    """Write the eyes to temporary files and yield their sources. Errors give the original file names."""
    with ExitStack() as stack:
        sources, names = [], {}
        with _room_in(scratch):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
            for number, eye in enumerate(eyes):
                paths = {role.name: folder / f"{number}-{role.name}" for role in ROLES if role.name in eye.files}
                for role, path in paths.items():
                    path.write_bytes(eye.files[role].content)
                    names[str(path)] = eye.files[role].name
                sources.append(Source(**{"image": None} | paths, eye=eye.side or None))  # type: ignore[arg-type]
        try:
            yield sources
        except InputError as error:
            message = str(error)
            for written, name in names.items():
                message = message.replace(written, name)
            raise InputError(message) from error


@contextmanager
def _room_in(folder: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The image cannot be put in {folder} ({error.strerror}). Free some space there, or serve with TMPDIR "
            "set to another disk."
        ) from error
