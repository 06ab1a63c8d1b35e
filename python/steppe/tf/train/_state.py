"""The file `checkpoint`, which lists a folder's checkpoints in TensorFlow's text format."""

import codecs
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keras_steppe.src.amendments.staging import write_whole
from steppe.tf._namespaces import DataLossError

_FIELD = re.compile(r"""\s*(\w+)\s*:\s*(?:(["'])(.*)\2|([-+.\w]+))\s*""")


@dataclass
class CheckpointState:
    """The contents of that file. The paths include the folder."""

    model_checkpoint_path: str
    all_model_checkpoint_paths: list[str] = field(default_factory=list)
    all_model_checkpoint_timestamps: list[float] = field(default_factory=list)
    last_preserved_timestamp: float = 0.0


def get_checkpoint_state(
    checkpoint_dir: Any, latest_filename: str | None = None
) -> CheckpointState | None:
    folder = os.fsdecode(checkpoint_dir)
    path = Path(folder, latest_filename or "checkpoint")
    if not path.is_file():
        return None
    fields: dict[str, list[Any]] = {}
    try:
        for line in filter(str.strip, path.read_text("utf-8-sig").splitlines()):
            if (match := _FIELD.fullmatch(line)) is None:
                raise ValueError(f"cannot read the line {line!r}")
            name, _, text, number = match.groups()
            value = float(number) if text is None else os.path.join(folder, _unescaped(text))
            fields.setdefault(name, []).append(value)
        return CheckpointState(
            fields["model_checkpoint_path"][-1],
            fields.get("all_model_checkpoint_paths", []),
            fields.get("all_model_checkpoint_timestamps", []),
            fields.get("last_preserved_timestamp", [0.0])[-1],
        )
    except (KeyError, ValueError) as error:
        raise DataLossError(f"The list of checkpoints {path} is damaged: {error}") from error


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None or not os.path.exists(f"{state.model_checkpoint_path}.index"):
        return None
    return state.model_checkpoint_path


def write_state(folder: str, state: CheckpointState) -> None:
    """The paths are relative, so that the folder can be moved."""

    def quoted(path: str) -> str:
        relative = os.fsencode(os.path.relpath(path, folder or "."))
        characters = (
            chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in relative
        )
        return f'"{"".join(characters)}"'

    lines = [f"model_checkpoint_path: {quoted(state.model_checkpoint_path)}"]
    lines += [f"all_model_checkpoint_paths: {quoted(x)}" for x in state.all_model_checkpoint_paths]
    lines += [
        f"all_model_checkpoint_timestamps: {x}" for x in state.all_model_checkpoint_timestamps
    ]
    if state.last_preserved_timestamp:
        lines.append(f"last_preserved_timestamp: {state.last_preserved_timestamp}")
    text = "".join(f"{line}\n" for line in lines)
    write_whole(Path(folder, "checkpoint"), lambda path: Path(path).write_text(text))


def _unescaped(text: str) -> str:
    return os.fsdecode(codecs.decode(text.encode(), "unicode_escape").encode("latin-1"))
