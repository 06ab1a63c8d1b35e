"""A run in a directory. docs/sampling.md describes the format."""

import contextlib
import fcntl
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from steppe import _tree
from steppe.mcmc import _checkpoint
from steppe.mcmc._model import ChainStates, Segment
from steppe.typing import Array

_DRAWS = "draws.bin"
_READ_BYTES = 1 << 20


class Store:
    """The files of one run. Appended draws count only once the checkpoint has been replaced."""

    def __init__(self, directory: Path, manifest: dict[str, Any], states: ChainStates) -> None:
        self._directory = directory
        self._draws_file = directory / _DRAWS
        self._manifest = manifest
        self.states = states

    @classmethod
    def create(
        cls, directory: str | os.PathLike[str], options: dict[str, Any], empty: Segment
    ) -> "Store":
        """Saves a run that has not begun. It may replace one that never ended its warm-up."""
        path = Path(directory).absolute()
        path.mkdir(parents=True, exist_ok=True)
        manifest = {"options": options, "draws": 0, "crc32": 0} | _layout(empty)
        store = cls(path, manifest, empty.states)
        with store._locked():
            if store._holds_work():
                raise FileExistsError(
                    f"sample: {path} already holds a run. Remove it, or go on with `load` and "
                    "`resume`"
                )
            store.append(empty)
        return store

    @classmethod
    def open(cls, directory: str | os.PathLike[str]) -> "Store":
        path = Path(directory).absolute()
        store = cls(path, *_checkpoint.read(path))
        try:
            store._unpack(store._records(0))
            size, checksum = len(store) * store.bytes_per_draw(), store._manifest["crc32"]
        except (LookupError, TypeError, ValueError, StopIteration) as error:
            reason = f"its manifest is not valid: {error!r}"
            raise _checkpoint.damaged(path / _checkpoint.NAME, reason) from error
        store._verify_draws(size, checksum)
        return store

    @property
    def options(self) -> dict[str, Any]:
        return dict(self._manifest["options"])

    def __len__(self) -> int:
        return int(self._manifest["draws"])

    def bytes_per_draw(self) -> int:
        return int(_record(self._manifest).itemsize * self._manifest["options"]["chains"])

    @contextlib.contextmanager
    def writing(self, draws: int, like: Segment) -> Iterator[None]:
        """Locks the directory to resume a run that has `draws` draws and keeps what `like` does."""
        with self._locked():
            if draws != len(self) or _checkpoint.read(self._directory)[0] != self._manifest:
                raise ValueError(
                    f"resume: {self._directory} has changed since this run. Resume the newest "
                    "run, or `load` the directory again"
                )
            if any(self._manifest[key] != value for key, value in _layout(like).items()):
                raise ValueError(
                    f"resume: {self._directory} holds other quantities than are kept now"
                )
            self._check_size(len(self) * self.bytes_per_draw())
            yield

    def append(self, segment: Segment) -> None:
        """If this fails or is cut short, the directory still holds the run as it was."""
        records = self._records(len(segment))
        for i, column in enumerate(_columns(segment)):
            records[f"f{i}"] = column.swapaxes(0, 1)
        contents = records.reshape(-1).view(np.uint8).data
        manifest = self._manifest | {
            "draws": len(self) + len(segment),
            "crc32": zlib.crc32(contents, self._manifest["crc32"]),
        }
        end = len(self) * self.bytes_per_draw()
        try:
            self._draws_file.touch()
            with self._draws_file.open("r+b") as file:
                file.seek(end)
                file.write(contents)
                file.truncate()
                _checkpoint.make_durable(file)
            _checkpoint.write(self._directory, manifest, segment.states)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.truncate(self._draws_file, end)
            text = f"sample: cannot write to {self._directory}: {error.strerror}"
            if (self._directory / _checkpoint.NAME).exists():
                text += f". It still holds {len(self)} draws a chain, for `load` and `resume`"
            raise OSError(error.errno, text) from error
        self._manifest, self.states = manifest, segment.states

    def read(self, first: int = 0) -> Segment:
        """The draws from `first` on, as read-only maps of the file."""
        records = self._records(0)
        if len(self) > 0:
            shape = len(self), records.shape[1]
            records = np.memmap(self._draws_file, records.dtype, "r", shape=shape)
        return self._unpack(records[first:])

    def read_in_parts(self, first: int) -> Iterator[Segment]:
        """As `read`, in small pieces and without a memory map, whose pages would stay resident."""
        step = max(1, _READ_BYTES // self.bytes_per_draw())
        with self._draws_file.open("rb") as file:
            file.seek(first * self.bytes_per_draw())
            for start in range(first, len(self), step):
                records = self._records(min(step, len(self) - start))
                file.readinto(records.reshape(-1).view(np.uint8).data)
                yield self._unpack(records)

    def _records(self, draws: int) -> Array:
        return np.zeros((draws, self._manifest["options"]["chains"]), _record(self._manifest))

    def _unpack(self, records: Array) -> Segment:
        columns = (np.asarray(records[name]).swapaxes(0, 1) for name in records.dtype.names or ())
        draws = _rebuild(self._manifest["nest"], columns)
        return Segment(draws, dict(zip(self._manifest["stats"], columns, strict=True)), self.states)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        descriptor = os.open(self._directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"sample: another run is writing to {self._directory}") from None
            except OSError:  # Some file systems have no locks.
                pass
            yield
            with contextlib.suppress(OSError):
                os.fsync(descriptor)
        finally:
            # A forked child may hold the descriptor too, so closing it would not be enough.
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _holds_work(self) -> bool:
        if not (self._directory / _checkpoint.NAME).exists():
            return self._draws_file.exists() and self._draws_file.stat().st_size > 0
        try:
            return any(_checkpoint.read(self._directory)[1])
        except ValueError:
            return True

    def _check_size(self, wanted: int) -> None:
        if not self._draws_file.is_file():
            raise _checkpoint.damaged(self._draws_file, "it is missing")
        if (found := self._draws_file.stat().st_size) < wanted:
            reason = f"it has {found} bytes, and should have {wanted}"
            raise _checkpoint.damaged(self._draws_file, reason)

    def _verify_draws(self, size: int, checksum: int) -> None:
        self._check_size(size)
        found = 0
        with self._draws_file.open("rb") as file:
            for start in range(0, size, _READ_BYTES):
                found = zlib.crc32(file.read(min(_READ_BYTES, size - start)), found)
        if found != checksum:
            reason = "its checksum is not the one that was saved"
            raise _checkpoint.damaged(self._draws_file, reason)


def _columns(segment: Segment) -> list[Array]:
    return [*_tree.flatten(segment.draws)[0], *segment.stats.values()]


def _layout(segment: Segment) -> dict[str, Any]:
    return {
        "nest": _describe(segment.draws),
        "stats": list(segment.stats),
        "fields": [[column.dtype.name, list(column.shape[2:])] for column in _columns(segment)],
    }


def _record(manifest: dict[str, Any]) -> np.dtype[Any]:
    fields = [
        (f"f{i}", np.dtype(name).newbyteorder("<"), tuple(shape))
        for i, (name, shape) in enumerate(manifest["fields"])
    ]
    return np.dtype(fields, align=True)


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
