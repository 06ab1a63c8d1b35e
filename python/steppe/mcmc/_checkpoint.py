"""The file that records the progress of a run that is streamed to a directory.

docs/sampling.md describes the format.
"""

import contextlib
import io
import json
import os
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from steppe._engine import FormatError
from steppe.mcmc._model import ChainStates

NAME = "checkpoint.npz"
FORMAT = "steppe.mcmc"
VERSION = 1


def write(directory: Path, manifest: dict[str, Any], states: ChainStates) -> None:
    """Replaces the file in one step, or leaves it as it was."""
    arrays: dict[str, Any] = {
        f"chain{c}_{i}": array for c, state in enumerate(states) for i, array in enumerate(state)
    }
    header = {"format": FORMAT, "version": VERSION, "state_arrays": list(map(len, states))}
    text = json.dumps(header | manifest, default=lambda number: number.item())
    draft = directory / "checkpoint.new"
    try:
        with draft.open("wb") as file:
            np.savez(file, manifest=np.frombuffer(text.encode(), np.uint8), **arrays)
            make_durable(file)
        draft.replace(directory / NAME)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def read(directory: Path) -> tuple[dict[str, Any], ChainStates]:
    path = directory / NAME
    if not path.is_file():
        raise FileNotFoundError(f"load: {directory} is no directory with a run's {NAME} in it")
    contents = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(contents) as archive:
            arrays = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
        manifest = json.loads(arrays["manifest"].tobytes())
        found = manifest.pop("format"), manifest.pop("version")
        if found == (FORMAT, VERSION):
            return manifest, [
                [arrays[f"chain{c}_{i}"] for i in range(count)]
                for c, count in enumerate(manifest.pop("state_arrays"))
            ]
    except Exception as error:  # A damaged archive fails in many ways, all of which mean the same.
        raise damaged(path, f"{type(error).__name__}: {error}") from error
    raise other_version(f"load: {path}", *found)


def damaged(path: Path, reason: str) -> FormatError:
    return FormatError(f"load: {path} is damaged: {reason}")


def other_version(subject: str, name: Any, version: Any) -> FormatError:
    return FormatError(
        f"{subject} is in version {version} of the format {name}, and this release reads "
        f"version {VERSION} of {FORMAT}"
    )


def make_durable(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
