"""The data sets of files' lines and records."""

import os
from typing import Any

from steppe import _tensorflow, _tree
from steppe._strings import as_bytes, holds_strings
from steppe.tf import _fallback
from steppe.tf._files import lines_of, local_paths
from steppe.tf._op import ForTensorFlow
from steppe.tf.data._dataset import UNKNOWN_CARDINALITY, Dataset
from steppe.tf.data._elements import LEAF, Elements


def _tensorflows(name: str, filenames: Any, *args: Any, **kwargs: Any) -> Any:
    reader = getattr(_fallback.tensorflow(f"tf.data.{name}").data, name)
    dataset = _fallback.with_conversions(reader, name)(filenames, *args, **kwargs)
    if _fallback.is_dataset(dataset):
        given = [os.fspath(x) if isinstance(x, os.PathLike) else x for x in _leaves(filenames)]
        dataset._files += filter(holds_strings, given)
    return dataset


def _leaves(nest: Any) -> list[Any]:
    return _tree.flatten(nest)[0]


def TFRecordDataset(filenames: Any, *args: Any, **kwargs: Any) -> Any:
    """TensorFlow's reader. If a file is damaged, the error names it."""
    return _tensorflows("TFRecordDataset", filenames, *args, **kwargs)


def TextLineDataset(
    filenames: Any,
    compression_type: str | None = None,
    buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    name: str | None = None,
) -> Any:
    """The lines of text files. If TensorFlow is installed, its faster reader is used."""
    options = compression_type, buffer_size, num_parallel_reads
    if _tensorflow.is_installed() or compression_type not in (None, "", "GZIP"):
        return _tensorflows("TextLineDataset", filenames, *options)

    def lines(names: Any) -> Dataset:
        paths = local_paths(names)

        def start(reading: Any) -> Elements:
            for path in paths:
                for line in lines_of(path, compression_type == "GZIP"):
                    yield LEAF, [as_bytes(line)]

        return Dataset(start, UNKNOWN_CARDINALITY, in_memory=False)

    try:
        if not _fallback.is_dataset(filenames):
            filenames = Dataset.from_tensor_slices(local_paths(filenames))
    except ForTensorFlow:
        return _tensorflows("TextLineDataset", filenames, *options)
    return filenames.interleave(lines, num_parallel_reads or 1)
