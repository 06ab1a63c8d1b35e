"""A run in a directory. docs/sampling.md describes the format."""

import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from steppe import _tree
from steppe.mcmc._model import ChainStates, Segment

_FORMAT = "steppe.mcmc"
_VERSION = 1
_READ_BYTES = 1 << 20


class Store:
    """Draws are appended first, and count once the checkpoint has been replaced."""

    def __init__(self, directory: Path, manifest: dict[str, Any], states: ChainStates) -> None:
        self._directory = directory
        self._draws_file = directory / "draws.bin"
        self._manifest = manifest
        self.states = states

    @classmethod
    def create(cls, directory: str | os.PathLike[str], options: dict[str, Any]) -> "Store":
        path = Path(directory).absolute()
        path.mkdir(parents=True, exist_ok=True)
        if _checkpoint(path).exists():
            raise FileExistsError(
                f"sample: {path} already holds a run. Remove it, or go on with `load` and `resume`"
            )
        manifest = {"format": _FORMAT, "version": _VERSION, "options": options}
        return cls(path, manifest | {"draws": 0, "crc32": 0}, [])

    @classmethod
    def open(cls, directory: str | os.PathLike[str]) -> "Store":
        path = Path(directory).absolute()
        store = cls(path, *_read_checkpoint(path))
        store._verify_draws()
        return store

    @property
    def options(self) -> dict[str, Any]:
        return dict(self._manifest["options"])

    def __len__(self) -> int:
        return int(self._manifest["draws"])

    def bytes_per_draw(self) -> int:
        return int(_record(self._manifest).itemsize * self._manifest["options"]["chains"])

    def check_is_at(self, draws: int) -> None:
        if draws != len(self) or _read_checkpoint(self._directory)[0] != self._manifest:
            raise ValueError(
                f"resume: {self._directory} has changed since this run. Resume the newest run, "
                "or `load` the directory again"
            )

    def append(self, segment: Segment) -> None:
        columns = [*_tree.flatten(segment.draws)[0], *segment.stats.values()]
        layout = {
            "nest": _describe(segment.draws),
            "stats": list(segment.stats),
            "fields": [[column.dtype.name, list(column.shape[2:])] for column in columns],
        }
        manifest = layout | self._manifest
        if any(manifest[key] != value for key, value in layout.items()):
            raise ValueError(f"resume: {self._directory} holds other quantities than are kept now")
        records = np.zeros((len(segment), manifest["options"]["chains"]), _record(manifest))
        for i, column in enumerate(columns):
            records[f"f{i}"] = column.swapaxes(0, 1)
        contents = records.reshape(-1).view(np.uint8).data
        with self._draws_file.open("ab") as file:
            file.truncate(len(self) * records.itemsize * records.shape[1])
            file.write(contents)
            _make_durable(file)
        manifest["draws"] += len(segment)
        manifest["crc32"] = zlib.crc32(contents, manifest["crc32"])
        manifest["state_arrays"] = [len(state) for state in segment.states]
        _write_checkpoint(self._directory, manifest, segment.states)
        self._manifest, self.states = manifest, segment.states

    def read(self, first: int = 0) -> Segment:
        """The draws from `first` on, as read-only maps of the file."""
        manifest = self._manifest
        shape, record = (len(self), manifest["options"]["chains"]), _record(manifest)
        records = (
            np.zeros(shape, record)
            if len(self) == 0
            else np.memmap(self._draws_file, record, "r", shape=shape)
        )
        columns = (np.asarray(records[first:][name]).swapaxes(0, 1) for name in record.names or ())
        draws = _rebuild(manifest["nest"], columns)
        return Segment(draws, dict(zip(manifest["stats"], columns, strict=True)), self.states)

    def _verify_draws(self) -> None:
        wanted, checksum = len(self) * self.bytes_per_draw(), 0
        found = self._draws_file.stat().st_size if self._draws_file.is_file() else 0
        if found < wanted or not self._draws_file.is_file():
            raise _damaged(self._draws_file, f"it has {found} bytes, and should have {wanted}")
        with self._draws_file.open("rb") as file:
            for start in range(0, wanted, _READ_BYTES):
                checksum = zlib.crc32(file.read(min(_READ_BYTES, wanted - start)), checksum)
        if checksum != self._manifest["crc32"]:
            raise _damaged(self._draws_file, "its checksum is not the one that was saved")


def _checkpoint(directory: Path) -> Path:
    return directory / "checkpoint.npz"


def _record(manifest: dict[str, Any]) -> np.dtype[Any]:
    fields = [
        (f"f{i}", np.dtype(name).newbyteorder("<"), tuple(shape))
        for i, (name, shape) in enumerate(manifest["fields"])
    ]
    return np.dtype(fields, align=True)


def _write_checkpoint(directory: Path, manifest: dict[str, Any], states: ChainStates) -> None:
    arrays: dict[str, Any] = {
        f"chain{c}_{i}": array for c, state in enumerate(states) for i, array in enumerate(state)
    }
    text = json.dumps(manifest, default=lambda number: number.item())
    draft = directory / "checkpoint.new"
    with draft.open("wb") as file:
        np.savez(file, manifest=np.frombuffer(text.encode(), np.uint8), **arrays)
        _make_durable(file)
    draft.replace(_checkpoint(directory))


def _read_checkpoint(directory: Path) -> tuple[dict[str, Any], ChainStates]:
    path = _checkpoint(directory)
    if not path.is_file():
        raise FileNotFoundError(f"load: {directory} is no directory with a run's {path.name} in it")
    contents = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(contents) as archive:
            arrays = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
        manifest = json.loads(arrays["manifest"].tobytes())
        version = manifest["format"], manifest["version"]
        if version == (_FORMAT, _VERSION):
            return manifest, [
                [arrays[f"chain{c}_{i}"] for i in range(count)]
                for c, count in enumerate(manifest["state_arrays"])
            ]
    except Exception as error:  # A damaged archive fails in many ways, all of which mean the same.
        raise _damaged(path, f"{type(error).__name__}: {error}") from error
    raise ValueError(
        f"load: {path} is in version {version[1]} of the format {version[0]}, and this release "
        f"reads version {_VERSION} of {_FORMAT}"
    )


def _damaged(path: Path, reason: str) -> ValueError:
    return ValueError(f"load: {path} is damaged: {reason}")


def _make_durable(file: Any) -> None:
    file.flush()
    os.fsync(file.fileno())


def _describe(nest: Any) -> Any:
    if hasattr(nest, "_asdict"):
        nest = nest._asdict()
    if isinstance(nest, dict):
        keys = [key if isinstance(key, int) else str(key) for key in nest]
        return {"keys": keys, "items": [_describe(child) for child in nest.values()]}
    if isinstance(nest, list | tuple):
        return {"tuple": isinstance(nest, tuple), "items": [_describe(child) for child in nest]}
    return None if nest is None else "array"


def _rebuild(description: Any, columns: Any) -> Any:
    if not isinstance(description, dict):
        return None if description is None else next(columns)
    items = [_rebuild(child, columns) for child in description["items"]]
    if "keys" in description:
        return dict(zip(description["keys"], items, strict=True))
    return tuple(items) if description["tuple"] else items
