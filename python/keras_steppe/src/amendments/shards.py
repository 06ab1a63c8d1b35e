"""Replaces a set of weight shards so that their index names a complete set at every moment.

The new shards take the names of the old ones. So the index first points to *spares*, which are
links to the new shards under other names, and points back once the shards are in their places. Any
backend reads either state.
"""

import contextlib
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

from keras_steppe.src.amendments import files


def put_in_place(index: Path, target: Path) -> None:
    """Moves `index` to `target`, and the shards in its folder to the folder of `target`."""
    shards = sorted(set(index.parent.iterdir()) - {index})
    prefix = f".{target.name}.spare-"
    with files.locked(target.parent):
        _remove_spares(target, prefix)
        if target.exists():
            token = secrets.token_hex(4)
            spares = {shard.name: f"{prefix}{token}-{i}.h5" for i, shard in enumerate(shards)}
            for shard in shards:
                _duplicate(shard, target.with_name(spares[shard.name]))
            interim = index.with_name("interim")
            interim.write_text(json.dumps(_renamed(json.loads(index.read_text()), spares)))
            files.flush(index.parent)
            files.move(interim, target)
        for shard in shards:
            files.move(shard, target.with_name(shard.name))
        files.move(index, target)
        _remove_spares(target, prefix)


def _renamed(index: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    weight_map = {
        path: names[shards] if isinstance(shards, str) else [names[shard] for shard in shards]
        for path, shards in index["weight_map"].items()
    }
    return index | {"weight_map": weight_map}


def _duplicate(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        copy = source.with_name("copy")
        shutil.copyfile(source, copy)
        files.flush(source.parent)
        files.move(copy, target)


def _remove_spares(index: Path, prefix: str) -> None:
    """Keeps only the spares that the index names, as it does after an interrupted save."""
    spares = [path for path in index.parent.iterdir() if path.name.startswith(prefix)]
    text = ""
    with contextlib.suppress(FileNotFoundError):
        text = index.read_text(errors="replace") if spares else ""
    for path in spares:
        if path.name.removeprefix(prefix) not in text:
            path.unlink(missing_ok=True)
