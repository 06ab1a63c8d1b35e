"""A checkpoint's file, `<prefix>.index`: a NumPy archive of the values and their object graph.

Checkpoints that TensorFlow has written are read through TensorFlow.
"""

import glob
import importlib
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_steppe.src import ranks
from keras_steppe.src.amendments.staging import write_whole
from steppe import distributed
from steppe._leader import from_leader
from steppe.tf import _fallback
from steppe.tf._namespaces import DataLossError
from steppe.tf.dtypes import as_dtype
from steppe.tf.train._graph import Node, Saved
from steppe.tf.train._state import latest_checkpoint
from steppe.typing import Array

_VERSION = 1


def once(path: str, change: Callable[[], object]) -> None:
    """Calls `change` on rank 0 and on ranks with another `path`. All ranks wait for it."""
    if not ranks.are_joined():
        change()
        return
    is_shared = from_leader(lambda: path) == path
    from_leader(change)
    if not is_shared:
        change()
    distributed.barrier()


def write(prefix: str, saved: Saved) -> None:
    """The file appears whole or not at all."""
    if "://" in prefix:
        raise ValueError(f"Checkpoints are written to local folders, not to {prefix}")
    graph = {
        "version": _VERSION,
        "nodes": [vars(node) for node in saved.nodes],
        "dtypes": {key: value.dtype.name for key, value in saved.values.items()},
    }
    # NumPy's format has no bfloat16.
    arrays = [x.view("uint16") if x.dtype.name == "bfloat16" else x for x in saved.values.values()]

    def write_archive(path: str) -> None:
        with open(path, "wb") as file:
            np.savez(file, *arrays, graph=np.frombuffer(json.dumps(graph).encode(), "uint8"))

    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    write_whole(f"{prefix}.index", write_archive)


def remove(prefix: str) -> None:
    for path in [f"{prefix}.index", *glob.glob(f"{glob.escape(prefix)}.data-?????-of-?????")]:
        Path(path).unlink(missing_ok=True)


def read(prefix: str) -> Saved:
    path = f"{prefix}.index"
    if not os.path.isfile(path):
        raise FileNotFoundError(f"There is no checkpoint at {prefix}: {path} is missing.")
    with open(path, "rb") as file:
        is_archive = file.read(2) == b"PK"
    if not is_archive and glob.glob(f"{glob.escape(prefix)}.data-*"):
        return _read_tensorflows(prefix)
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            graph = json.loads(archive["graph"].tobytes())
            if graph["version"] > _VERSION:
                raise NotImplementedError(f"A newer steppe has written {path}.")
            keys = enumerate(graph["dtypes"].items())
            values = {key: archive[f"arr_{i}"].view(dtype) for i, (key, dtype) in keys}
        return Saved([Node(**node) for node in graph["nodes"]], values)
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise DataLossError(f"The checkpoint {path} is damaged: {error}") from error


def _read_tensorflows(prefix: str) -> Saved:
    tensorflow = _fallback.tensorflow(f"Reading {prefix}, which TensorFlow has written,")
    messages = importlib.import_module("tensorflow.core.protobuf.trackable_object_graph_pb2")
    reader = tensorflow.train.load_checkpoint(prefix)
    graph = messages.TrackableObjectGraph.FromString(
        reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")
    )
    saved = Saved([], {})
    for node in graph.nodes:
        key = next((x.checkpoint_key for x in node.attributes if x.name == "VARIABLE_VALUE"), None)
        saved.nodes.append(Node({x.local_name: x.node_id for x in node.children}, key))
        if key is not None:
            saved.values[key] = np.asarray(reader.get_tensor(key))
    # In TensorFlow's files, a Sequential's layers are in a functional model, after its input.
    for node in list(saved.nodes):
        if (inner := node.children.get("_functional")) is not None:
            listed = saved.nodes[saved.nodes[inner].children["_operations"]].children
            node.children["layers"] = len(saved.nodes)
            saved.nodes.append(Node({str(int(i) - 1): part for i, part in listed.items()}))
    return saved


class CheckpointReader:
    def __init__(self, values: dict[str, Array]) -> None:
        self._values = values

    def has_tensor(self, tensor_str: str) -> bool:
        return tensor_str in self._values

    def get_tensor(self, tensor_str: str) -> Any:
        if tensor_str not in self._values:
            raise FileNotFoundError(f"The checkpoint has no {tensor_str}.")
        return self._values[tensor_str][()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {key: list(x.shape) for key, x in self._values.items()}

    def get_variable_to_dtype_map(self) -> dict[str, Any]:
        return {key: as_dtype(x.dtype) for key, x in self._values.items()}


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    prefix: str | None = os.fsdecode(ckpt_dir_or_file)
    if os.path.isdir(ckpt_dir_or_file):
        prefix = latest_checkpoint(ckpt_dir_or_file)
    if prefix is None:
        raise ValueError(f"There is no checkpoint in {ckpt_dir_or_file}.")
    return CheckpointReader(read(prefix).values)


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))
