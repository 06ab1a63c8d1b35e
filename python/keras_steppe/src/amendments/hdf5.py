"""Writing HDF5 files to a disk that may fill up.

The HDF5 library crashes after a failed write, and h5py swallows some of its errors. So the library
is never told of a failure, which is raised once the file is closed.
"""

import contextlib
import functools
import io
import os
from collections.abc import Callable
from typing import Any


class _ErrorHoldingFile(io.FileIO):
    """A file that pretends that every write succeeds, and keeps the error for later."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = OSError(error.errno, error.strerror)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = OSError(error.errno, error.strerror)
            return 0


@functools.cache
def _file_type() -> Callable[..., Any]:
    import h5py

    class File(h5py.File):  # type: ignore[misc]
        def __init__(self, path: str, mode: str) -> None:
            self._file = _ErrorHoldingFile(path, "w+" if mode == "w" else "r+")
            super().__init__(self._file, mode)

        @property
        def filename(self) -> Any:
            return self._file.name

        def close(self) -> None:
            with contextlib.closing(self._file):
                super().close()
            if self._file.failure:
                raise self._file.failure

    return File


def open_for_writing(path: Any, mode: str = "w") -> Any:
    """An `h5py.File`, new or with mode "a" an existing one. It must be closed."""
    return _file_type()(os.fspath(path), mode)
