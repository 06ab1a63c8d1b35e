"""A saved model's one file: a zip archive of its objects, its variables and its exports.

`objects.json` lists the objects, root first, and says for each function which export serves which
arguments. An export takes the variables and then the tensors, and returns the results and the new
values of the variables that it assigns. A function that was loaded and saved again lists the
variables that it takes.
"""

import contextlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from keras_steppe.src.amendments.staging import write_whole
from steppe import FormatError
from steppe.tf._namespaces import DataLossError
from steppe.tf.train._files import once
from steppe.typing import Array

_FILE = "saved_model.zip"
_TENSORFLOWS = "saved_model.pb"
_VERSION = 1
_DAMAGE = (zipfile.BadZipFile, EOFError, FormatError, LookupError, TypeError, ValueError)
# zipfile takes a damaged header for an offset before the file, a password or a compression.
_DAMAGE_OF_ARCHIVE = (*_DAMAGE, OSError, RuntimeError, zlib.error)


@dataclass
class Contents:
    objects: list[dict[str, Any]] = field(default_factory=list)
    values: list[Array] = field(default_factory=list)
    exports: list[bytes] = field(default_factory=list)


def contains_saved_model(export_dir: Any) -> bool:
    return any(Path(os.fsdecode(export_dir), name).is_file() for name in (_FILE, _TENSORFLOWS))


def write(folder: str, contents: Contents) -> None:
    """The file appears whole or not at all. It replaces a model that TensorFlow saved there."""
    if "://" in folder:
        raise ValueError(f"Models are saved to local folders, not to {folder}")
    dtypes = [x.dtype.name for x in contents.values]
    index = {"version": _VERSION, "objects": contents.objects, "dtypes": dtypes}

    def write_archive(path: str) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("objects.json", json.dumps(index | {"exports": len(contents.exports)}))
            for i, x in enumerate(contents.values):
                with archive.open(f"variables/{i}.npy", "w", force_zip64=True) as file:
                    np.save(file, x.view("uint16") if x.dtype.name == "bfloat16" else x)
            for i, export in enumerate(contents.exports):
                archive.writestr(f"functions/{i}.steppe", export)

    def replace() -> None:
        os.makedirs(folder, exist_ok=True)
        write_whole(os.path.join(folder, _FILE), write_archive)
        Path(folder, _TENSORFLOWS).unlink(missing_ok=True)

    once(folder, replace)


@contextlib.contextmanager
def reading(folder: str) -> Iterator[Contents]:
    """Yields a saved model's contents. Errors about them in the block become DataLossError too."""
    if Path(folder, _TENSORFLOWS).is_file():
        raise ValueError(
            f"TensorFlow has saved the model in {folder}, and steppe cannot run its graphs. Build "
            "the model in Python, and restore it from a `.keras` file or a `tf.train.Checkpoint`."
        )
    if not (path := Path(folder, _FILE)).is_file():
        raise FileNotFoundError(f"There is no saved model in {folder}: {_FILE} is missing.")
    with path.open("rb") as file, _as_damage(path, _DAMAGE_OF_ARCHIVE):
        contents = _read(zipfile.ZipFile(file))
    if contents is None:
        raise NotImplementedError(f"A newer steppe has written {path}.")
    with _as_damage(path, _DAMAGE):
        yield contents


def _read(archive: zipfile.ZipFile) -> Contents | None:
    """None if it is of a newer version."""
    index = json.loads(archive.read("objects.json"))
    if index["version"] > _VERSION:
        return None
    values = [
        np.load(io.BytesIO(archive.read(f"variables/{i}.npy"))).view(dtype)
        for i, dtype in enumerate(index["dtypes"])
    ]
    exports = [archive.read(f"functions/{i}.steppe") for i in range(index["exports"])]
    return Contents(index["objects"], values, exports)


@contextlib.contextmanager
def _as_damage(path: Path, kinds: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise DataLossError(f"The saved model {path} is damaged: {error}") from error
