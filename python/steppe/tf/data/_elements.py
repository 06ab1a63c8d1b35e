"""The elements of a data set: their form, their conversions, and stacking and slicing them."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steppe import _tensorflow, _tree
from steppe._strings import StringTensor, holds_strings
from steppe.tf import _fallback
from steppe.tf._conversion import tensor
from steppe.tf._op import ForTensorFlow
from steppe.tf._probing import probe
from steppe.tf._shape import TensorSpec
from steppe.tf._spectrum import Spectrum
from steppe.tf._tensor import TfStrings, TfTensor

# A nest, flattened. The leaves are NumPy arrays or scalars, which nothing writes to. Strings are
# arrays of `bytes` objects. A window is a data set, and a ragged tensor is TensorFlow's.
Element = tuple[_tree.Structure, Sequence[Any]]
Elements = Iterator[Element]

LEAF = _tree.flatten(0)[1]
_ARRAYS = (np.ndarray, np.generic)
# An example's length on an axis that varies. Convolutions and crops need some room.
_EXAMPLE_LENGTH = 48


def converted(nest: Any) -> Any:
    """Tuples and dicts nest, but a list is one tensor."""
    if isinstance(nest, dict):
        return {key: converted(value) for key, value in nest.items()}
    if isinstance(nest, tuple):
        items = map(converted, nest)
        return type(nest)(*items) if hasattr(nest, "_fields") else tuple(items)
    if nest is None or _fallback.is_dataset(nest):
        return nest
    if type(nest) is Spectrum:
        return nest.in_tensorflow()
    if _tensorflow.owns(nest) and not hasattr(nest, "assign"):
        _tensorflow.note_use()
        return _fallback.from_tensorflow(nest)
    if hasattr(nest, "to_numpy"):  # From pandas.
        nest = nest.to_numpy()
    first = nest
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if holds_strings(first):
        return TfStrings(nest)
    if isinstance(nest, list) and nest and all(isinstance(x, np.ndarray) for x in nest):
        return tensor(np.array(nest))  # Here TensorFlow keeps the dtype of integer arrays.
    return tensor(nest)


def element_of(tensors: Any) -> Element:
    leaves, structure = _tree.flatten(tensors)
    return structure, [_as_leaf(x) for x in leaves]


def _as_leaf(x: Any) -> Any:
    if isinstance(x, StringTensor):
        return x._array
    return x if _tensorflow.owns(x) or not hasattr(type(x), "__array__") else np.asarray(x)


def dense_element_of(nest: Any) -> Element:
    """The element that a source holds. Anything but dense tensors is left to TensorFlow."""
    element = element_of(converted(nest))
    if not is_dense(element):
        raise ForTensorFlow
    return element


def is_dense(element: Element) -> bool:
    return all(isinstance(leaf, _ARRAYS) for leaf in element[1])


def is_numeric(element: Element) -> bool:
    return all(isinstance(leaf, _ARRAYS) and leaf.dtype.kind != "O" for leaf in element[1])


def as_tensor(leaf: Any) -> Any:
    if not isinstance(leaf, _ARRAYS):
        return leaf
    return TfStrings.holding(np.asarray(leaf)) if leaf.dtype.kind == "O" else TfTensor(leaf)


def as_array(leaf: Any) -> Any:
    """A copy, which its reader may change."""
    return np.array(leaf)[()] if isinstance(leaf, _ARRAYS) else leaf.numpy()


def as_tensors(element: Element) -> Any:
    return _tree.unflatten(element[0], map(as_tensor, element[1]))


def blank(spec: Any) -> Any:
    """An example of what a spec allows."""
    if not isinstance(spec, TensorSpec) or spec.shape is None:
        raise LookupError(f"No example can be made up for {spec}.")
    shape = [_EXAMPLE_LENGTH * (1 + probe.is_stretched) if n is None else n for n in spec.shape]
    return np.full(shape, b"", object) if spec.dtype == "string" else np.ones(shape, spec.dtype)


def row_count(element: Element) -> int:
    shapes = [np.shape(leaf) for leaf in element[1]]
    if () in shapes or len({shape[0] for shape in shapes}) != 1:
        raise ValueError(f"Dataset: cannot slice the shapes {shapes} along one first axis")
    return int(shapes[0][0])


def rows(element: Element) -> Elements:
    row_count(element)
    columns = (_rows_of_strings(x) if x.dtype == object else x for x in element[1])
    return zip(itertools.repeat(element[0]), zip(*columns, strict=True))


def _rows_of_strings(strings: Any) -> Iterator[Any]:
    return (strings[i, ...] for i in range(len(strings)))


def stacked(group: Sequence[Element]) -> Element:
    columns = list(zip(*(leaves for _, leaves in group), strict=True))
    if not is_dense(group[0]):
        raise TypeError("batch: the elements must be dense tensors. Windows need `flat_map` first.")
    try:
        return group[0][0], [np.stack(x) if x[0].dtype == object else np.array(x) for x in columns]
    except ValueError:
        shapes = [sorted({leaf.shape for leaf in column}) for column in columns]
        raise ValueError(
            f"batch: the elements differ in shape: {shapes}. Use `padded_batch`."
        ) from None


def padded(group: Sequence[Element], shapes: Sequence[Any], values: Sequence[Any]) -> Element:
    """There is a shape and a value for each leaf. A length of None or -1 is the batch's longest."""
    columns = zip(*(leaves for _, leaves in group), strict=True)
    return group[0][0], [*itertools.starmap(_padded, zip(columns, shapes, values, strict=True))]


def _padded(column: Sequence[Any], shape: Any, value: Any) -> Any:
    dtype, longest = column[0].dtype, np.max([x.shape for x in column], 0).tolist()
    wanted = longest if shape is None else list(shape)
    lengths = [own if n in (None, -1) else n for n, own in zip(wanted, longest, strict=False)]
    if len(wanted) != len(longest) or any(map(operator.lt, lengths, longest)):
        raise ValueError(f"padded_batch: an element of shape {longest} does not fit in {wanted}")
    default = b"" if dtype.kind == "O" else 0
    filler = default if value is None else np.asarray(converted(value))
    batch = np.full((len(column), *lengths), filler, dtype)
    for row, x in enumerate(column):
        place: Any = row, *map(slice, x.shape), ...
        batch[place] = x
    return batch
