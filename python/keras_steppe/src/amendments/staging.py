"""Writing files so that a kill or a full disk leaves the earlier ones whole."""

import contextlib
import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from keras.src.utils import file_utils

_PREFIX = ".partial-save-"


def is_local(path: Any) -> bool:
    """False for an open file and for an address such as `gs://...`."""
    return isinstance(path, str | os.PathLike) and not (
        file_utils.is_remote_path(path) or "://" in str(path)
    )


def write_whole(path: Any, write: Callable[[Any], Any]) -> Any:
    """Has `write(path)` make its file, folder or files elsewhere, and then moves them here."""
    if not is_local(path):
        return write(path)
    given, path = path, Path(path)
    home = path if path.is_dir() else path.resolve().parent
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    is_protected = path.exists() and not os.access(path, os.W_OK)
    # These get what they get on other backends, which is mostly an error.
    if is_special or is_protected or not os.access(home, os.W_OK):
        return write(given)
    with staging_folder(home) as folder:
        staged = folder / (path.name or "model")
        try:
            write(str(staged))
        except ValueError as error:  # Keras's complaints about a name quote it.
            error.args = tuple(str(part).replace(str(staged), str(given)) for part in error.args)
            raise
        flush(folder)
        # Shards come before their index.
        for other in sorted(set(folder.iterdir()) - {staged}, key=_is_index):
            move(other, path.with_name(other.name))
        if staged.exists():
            move(staged, path)
    return None


@contextlib.contextmanager
def staging_folder(home: Path) -> Iterator[Path]:
    """An empty folder in `home`. Those that killed processes left there are removed."""
    for other in home.glob(_PREFIX + "*"):
        with contextlib.suppress(OSError), _opened(other) as handle:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if any(other.iterdir()):  # An empty one may be new, and about to be locked.
                shutil.rmtree(other)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=home))
    with _opened(folder) as handle:
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(handle, fcntl.LOCK_EX)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def flush(folder: Path) -> None:
    """Waits until its files are on the disk, which may only now turn out to be full."""
    for path in folder.rglob("*"):
        if path.is_file():
            with _opened(path) as handle:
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
        shutil.copyfile(source, target)  # A file that is mounted by itself cannot be replaced.
    with contextlib.suppress(OSError), _opened(target.parent) as handle:
        os.fsync(handle)


def _is_index(path: Path) -> bool:
    return path.suffix == ".json"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    handle = os.open(path, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)
