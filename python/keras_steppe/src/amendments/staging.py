"""Writing files so that a kill or a full disk leaves the earlier ones whole."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from keras.src.utils import file_utils

from keras_steppe.src.amendments import files, shards

_PREFIX = ".partial-save-"


def is_local(path: Any) -> bool:
    """False for an open file and for an address such as `gs://...`."""
    return isinstance(path, str | os.PathLike) and not (
        file_utils.is_remote_path(path) or "://" in str(path)
    )


def write_whole(path: Any, write: Callable[[Any], Any]) -> Any:
    """Calls `write` with a temporary path, and then moves the file, folder or shards to `path`."""
    if not is_local(path):
        return write(path)
    given, path = path, Path(path)
    home = path if path.is_dir() else path.resolve().parent
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    is_protected = path.exists() and not os.access(path, os.W_OK)
    # Such paths are written directly, with the same outcome as on other backends: mostly an error.
    if is_special or is_protected or not os.access(home, os.W_OK):
        return write(given)
    with staging_folder(home) as folder:
        staged = folder / (path.name or "model")
        try:
            write(str(staged))
        # Keras's errors about a file's name must quote the user's path.
        except ValueError as error:
            error.args = tuple(str(part).replace(str(staged), str(given)) for part in error.args)
            raise
        files.flush(folder)
        written = sorted(folder.iterdir())
        if len(written) > 1 and (index := next(folder.glob("*.json"), None)):
            shards.put_in_place(index, path.with_name(index.name))
        else:
            for made in written:
                files.move(made, path if made == staged else path.with_name(made.name))
    return None


@contextlib.contextmanager
def staging_folder(home: Path) -> Iterator[Path]:
    """An empty folder in `home`, locked while in use. Unlocked ones, left by kills, are removed."""
    for other in home.glob(_PREFIX + "*"):
        with contextlib.suppress(OSError), files.opened(other) as handle:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(other)
    with contextlib.ExitStack() as held:
        while True:  # Another process may remove the folder before it is locked.
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=home))
            with contextlib.suppress(FileNotFoundError):
                held.enter_context(files.locked(folder))
            if folder.exists():
                break
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder
