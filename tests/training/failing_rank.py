"""A command in which writing a checkpoint fails, which only rank 0 does."""

import errno
import sys

from retinalab.cli.main import main
from retinalab.training.devices import _WrittenInPlace


def fail(*arguments, **options):
    raise OSError(errno.EIO, "Input/output error", "broken.file")


if __name__ == "__main__":
    _WrittenInPlace.save_checkpoint = fail
    main(sys.argv[1:])
