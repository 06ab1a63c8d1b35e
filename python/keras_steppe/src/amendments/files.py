"""File operations that a kill cannot leave half done."""

import contextlib
import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def flush(folder: Path) -> None:
    """Waits until the folder's files are on the disk, which may only now turn out to be full."""
    for path in folder.rglob("*"):
        if path.is_file():
            with opened(path) as handle:
                os.fsync(handle)


def move(source: Path, target: Path) -> None:
    """Replaces a file in one step, keeping its permissions and any symbolic link to it."""
    target = target.resolve()
    if source.is_dir() and target.is_dir():
        for child in sorted(source.iterdir()):
            move(child, target / child.name)
        return
    if target.is_file():
        with contextlib.suppress(OSError):
            shutil.copymode(target, source)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV):
            raise
        shutil.copyfile(source, target)  # A bind-mounted file cannot be replaced.
    with contextlib.suppress(OSError), opened(target.parent) as handle:
        os.fsync(handle)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds an exclusive lock on the folder, on file systems that have locks."""
    with opened(folder) as handle:
        with contextlib.suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def opened(path: Path) -> Iterator[int]:
    handle = os.open(path, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)
