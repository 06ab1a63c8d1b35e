"""Makes saving atomic, and has only one rank write a file. Keras writes over the earlier file."""

import contextlib
import functools
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from keras_steppe.src import ranks
from keras_steppe.src.amendments import hdf5
from keras_steppe.src.amendments.staging import write_whole
from steppe._engine import distributed
from steppe._leader import from_leader

# Closes the HDF5 files of the save in progress, which Keras leaves open if it fails.
_open_files: ContextVar[contextlib.ExitStack | None] = ContextVar("open_files", default=None)


def amend(module: Any) -> None:
    module.save_model = _whole(module.save_model)
    module.save_weights_only = _whole(module.save_weights_only)
    open_file = module.H5IOStore._get_h5_file

    def _get_h5_file(self: Any, path: Any, mode: str | None = None) -> Any:
        files, writes = _open_files.get(), (mode or self.mode) in ("w", "a")
        if files is None or not writes or self.archive or not isinstance(path, str | os.PathLike):
            return open_file(self, path, mode)
        file = hdf5.open_for_writing(path, mode or self.mode)
        files.callback(file.close)
        return file

    module.H5IOStore._get_h5_file = _get_h5_file


def _whole(save: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(save)
    def save_whole(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
        def write(path: Any) -> None:
            with contextlib.ExitStack() as files:
                files.callback(_open_files.reset, _open_files.set(files))
                save(model, path, *args, **kwargs)

        # If all ranks save to one path, the leader writes the file. Otherwise each writes its own.
        is_common = (
            ranks.are_joined()
            and isinstance(filepath, str | os.PathLike)
            and distributed.meet_if_all_come(f"saving {os.fspath(filepath)!a}")
        )
        with ranks.as_if_alone():
            if is_common:
                from_leader(lambda: write_whole(filepath, write))
            else:
                write_whole(filepath, write)

    return save_whole
