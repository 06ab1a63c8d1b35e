"""`tf.train.Checkpoint`."""

import os
from typing import Any

from steppe.tf._effects import refuse_in_trace
from steppe.tf._module import Module
from steppe.tf._variable import Variable
from steppe.tf.train import _files, _graph
from steppe.tf.train._restoration import Restoration, settle_all
from steppe.tf.train._state import CheckpointState, write_state


class CheckpointOptions:
    """Accepted and ignored: a save runs on the host, and has finished when it returns."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(kwargs)


class Checkpoint(Module):
    """Saves and restores the variables that its attributes lead to."""

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        for name, value in (kwargs | ({} if root is None else {"root": root})).items():
            if not (_graph.can_hold_state(value) or isinstance(value, list | tuple | dict)):
                raise ValueError(
                    f"Checkpoint: `{name}` is a {type(value).__name__}, but only variables, "
                    "modules, Keras's objects and their containers can be saved."
                )
        vars(self).update(kwargs, _root_object=root)
        vars(self).setdefault(
            "save_counter", Variable(0, False, name="save_counter", dtype="int64")
        )

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        settle_all(only_unread=False)

    def write(self, file_prefix: Any, options: Any = None) -> str:
        refuse_in_trace("Checkpoint.write")
        prefix = os.fsdecode(file_prefix)
        saved = _graph.snapshot(self)
        _files.once(prefix, lambda: _files.write(prefix, saved))
        return prefix

    def save(self, file_prefix: Any, options: Any = None) -> str:
        """Numbers the file, and makes it the latest of its folder."""
        path = self._write_numbered(os.fsdecode(file_prefix), None)
        _files.once(path, lambda: write_state(os.path.dirname(path), CheckpointState(path, [path])))
        return path

    def _write_numbered(self, prefix: str, number: Any) -> str:
        refuse_in_trace("Checkpoint.save")
        counter = vars(self)["save_counter"]
        counter.assign_add(1)
        try:
            return self.write(f"{prefix}-{int(counter if number is None else number)}")
        except BaseException:
            counter.assign_sub(1)
            raise

    def read(self, save_path: Any, options: Any = None) -> Restoration:
        """Restores the checkpoint, or nothing for None.

        A variable made later gets its value then.
        """
        refuse_in_trace("Checkpoint.restore")
        return Restoration(self, None if save_path is None else _files.read(os.fsdecode(save_path)))

    restore = read

    def sync(self) -> None:
        """Does nothing: a save has finished when it returns."""
