"""Makes `BackupAndRestore` safe against a kill at any moment, and makes it resume the same run.

Keras writes the weights and the epoch's number as two files, one after the other. Here they are
written to a folder that one rename makes the backup, and only then moved to Keras's places. The
random generators, which Keras leaves out, are saved with them.
"""

import contextlib
import json
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from keras.src.backend.common import global_state
from keras.src.random.seed_generator import global_seed_generator

from keras_steppe.src import ranks
from keras_steppe.src.amendments import files, staging
from steppe._leader import from_leader

_RANDOM_STATE = "random_state.json"
# A folder with a complete backup whose files have not all been moved to their places yet.
_NEWEST = ".newest"
# A marker that the backup was being deleted, so that what is left of it is not restored.
_DISCARDED = ".discarded"
_PATHS = ("_weights_path", "_training_metadata_path")
_SECOND_PATHS = ("_prev_weights_path", "_prev_training_metadata_path")


def amend(module: Any) -> None:
    callback = module.BackupAndRestore
    begin, save, end = callback.on_train_begin, callback._save_model, callback.on_train_end

    def on_train_begin(self: Any, logs: Any = None) -> Any:
        if not staging.is_local(self.backup_dir):
            return begin(self, logs)
        if not ranks.are_joined():
            _finish_interrupted_work(self)
            return restore(self, Path(self.backup_dir), logs)
        # The leader sends its backup, since the other ranks may not see its disk.
        with tempfile.TemporaryDirectory() as folder:
            for name, content in from_leader(lambda: _read_backup(self)).items():
                Path(folder, name).write_bytes(content)
            with _redirected(self, Path(folder), _PATHS + _SECOND_PATHS):
                return restore(self, Path(folder), logs)

    def restore(self: Any, folder: Path, logs: Any) -> None:
        begin(self, logs)
        if Path(self._training_metadata_path).exists():
            # Otherwise a backup made before the end of this epoch would be labelled as epoch 0.
            self._current_epoch = self.model._initial_epoch
        # A follower with its own data keeps its own Python and NumPy random state, for shuffling.
        with contextlib.suppress(FileNotFoundError):
            saved = json.loads((folder / _RANDOM_STATE).read_text())
            _restore_random_state(self.model, saved, ranks.is_follower() and ranks.have_own_data())

    def _save_model(self: Any) -> Any:
        if ranks.is_follower():
            return None
        if not staging.is_local(self.backup_dir):
            return save(self)
        home = Path(self.backup_dir)
        home.mkdir(parents=True, exist_ok=True)
        _finish_interrupted_work(self)
        with staging.staging_folder(home) as outer:
            folder = outer / _NEWEST
            folder.mkdir()
            for first, second in zip(_PATHS, _SECOND_PATHS, strict=True):
                if self.double_checkpoint and Path(getattr(self, first)).exists():
                    shutil.copyfile(getattr(self, first), folder / Path(getattr(self, second)).name)
            with _redirected(self, folder, _PATHS), ranks.as_if_alone():
                save(self)
            (folder / _RANDOM_STATE).write_text(json.dumps(_random_state(self.model)))
            files.flush(folder)
            files.move(folder, home / _NEWEST)
        _finish_interrupted_work(self)
        return None

    def on_train_end(self: Any, logs: Any = None) -> None:
        if ranks.is_follower():
            return
        home = self.backup_dir
        if self.delete_checkpoint and staging.is_local(home) and Path(home).exists():
            Path(home, _DISCARDED).touch()
            _finish_interrupted_work(self)
        end(self, logs)

    callback.on_train_begin, callback.on_train_end = on_train_begin, on_train_end
    callback._save_model = _save_model


def _finish_interrupted_work(callback: Any) -> None:
    """Completes the moving or the deleting of a backup, which a kill may have interrupted."""
    home = Path(callback.backup_dir)
    if (home / _NEWEST).exists():
        files.move(home / _NEWEST, home)
        (home / _NEWEST).rmdir()
    if (home / _DISCARDED).exists():
        for path in [*_files(callback), home / _DISCARDED]:
            path.unlink(missing_ok=True)


def _files(callback: Any) -> list[Path]:
    paths = [Path(getattr(callback, name)) for name in _PATHS + _SECOND_PATHS]
    return [*paths, Path(callback.backup_dir, _RANDOM_STATE)]


def _read_backup(callback: Any) -> dict[str, bytes]:
    _finish_interrupted_work(callback)
    return {path.name: path.read_bytes() for path in _files(callback) if path.exists()}


@contextlib.contextmanager
def _redirected(callback: Any, folder: Path, names: tuple[str, ...]) -> Iterator[None]:
    """Points the named paths of the callback into `folder`, for this block."""
    own = {name: getattr(callback, name) for name in names}
    vars(callback).update({name: str(folder / Path(path).name) for name, path in own.items()})
    try:
        yield
    finally:
        vars(callback).update(own)


def _seed_generators(model: Any) -> list[Any]:
    return [generator for layer in model._flatten_layers() for generator in layer._seed_generators]


def _random_state(model: Any) -> dict[str, Any]:
    shared = global_state.get_global_attribute("global_seed_generator")
    numpy_state: Any = np.random.get_state(legacy=False)  # noqa: NPY002
    return {
        "layers": [generator.state.numpy().tolist() for generator in _seed_generators(model)],
        "keras": shared and shared.state.numpy().tolist(),
        "numpy": json.loads(json.dumps(numpy_state, default=np.ndarray.tolist)),
        "python": random.getstate(),
    }


def _restore_random_state(model: Any, saved: dict[str, Any], only_keras: bool) -> None:
    for generator, state in zip(_seed_generators(model), saved["layers"], strict=False):
        generator.state.assign(np.array(state, "uint32"))
    if saved["keras"]:
        global_seed_generator().state.assign(np.array(saved["keras"], "uint32"))
    if only_keras:
        return
    np.random.set_state(saved["numpy"])  # noqa: NPY002
    version, words, spare = saved["python"]
    random.setstate((version, tuple(words), spare))
