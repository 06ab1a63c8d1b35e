"""Falls back on the real TensorFlow for what steppe.tf lacks, such as parsing and lookups.

Dense tensors and data sets are converted on the way in and out. Its other values, such as ragged
tensors and lookup tables, stay TensorFlow's. No gradient flows through a fallback.
"""

import contextlib
import functools
import importlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import steppe
from keras_steppe.src.variable import Variable as KerasVariable
from steppe import Tensor, TraceError, _engine, _foreign, _tensorflow, _tree
from steppe._strings import StringTensor
from steppe._traces.strictness import refuse_for_eager_code
from steppe.tf import _callers, _namespaces, dtypes
from steppe.tf._shape import TensorShape, TensorSpec
from steppe.tf._tensor import BINARY_OPERATORS, TfStrings, TfTensor, operate

DENSE_DTYPES = frozenset(x for x in vars(dtypes).values() if isinstance(x, dtypes.DType))


class _State:
    tf: Any = None
    seed: int | None = None
    # Their modules register these classes, which cannot be imported here without a cycle.
    dataset_class: Any = None
    spectrum_class: Any = None


state = _State()


def tensorflow(purpose: str = "This") -> Any:
    """The module, ready for steppe's values. Raises ImportError if it is not installed."""
    if state.tf is None:
        is_ours = _tensorflow.loaded() is None
        prepare(_tensorflow.load(purpose), hide_gpus=is_ours)
    return state.tf


def prepare(tf: Any, hide_gpus: bool = True) -> None:
    if state.tf is not None:
        return
    if hide_gpus:
        with contextlib.suppress(RuntimeError):  # It has begun to use them already.
            tf.config.set_visible_devices([], "GPU")
    if state.seed is not None:
        tf.random.set_seed(state.seed)
    rules = importlib.import_module("tensorflow.python.autograph.core.config")
    own = [rules.DoNotConvert(name) for name in ("steppe", "keras_steppe")]
    vars(rules)["CONVERSION_RULES"] = (*own, *rules.CONVERSION_RULES)
    tf.data.Dataset.register(state.dataset_class)
    tf.register_tensor_conversion_function(KerasVariable, _variable_as_constant)
    for method in BINARY_OPERATORS:
        setattr(tf.Tensor, method, _deferring_to_steppe(method, getattr(tf.Tensor, method)))
    state.tf = tf
    _callers.in_graph, _callers.counterpart = in_graph, counterpart


def set_seed(seed: int | None) -> None:
    state.seed = seed
    if state.tf is not None:
        state.tf.random.set_seed(seed)


def in_graph() -> bool:
    """Whether TensorFlow is tracing a function on this thread, such as that of a `map`."""
    return state.tf is not None and not state.tf.executing_eagerly()


def _variable_as_constant(value: Any, dtype: Any = None, **options: Any) -> Any:
    if in_graph():
        raise TypeError("A graph of TensorFlow's would keep this variable's present value.")
    return state.tf.convert_to_tensor(np.asarray(value), dtype)


def _deferring_to_steppe(method: str, own: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps an operator of TensorFlow's tensors, so that steppe computes mixed arithmetic."""

    @functools.wraps(own)
    def operator(x: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
        is_mixed = isinstance(y, Tensor | KerasVariable) and is_dense(x) and not in_graph()
        if is_mixed and _callers.uses_tf(sys._getframe(1)):
            return operate(method, from_tensorflow(x), y)
        return own(x, y, *args, **kwargs)

    return operator


# Values.


def to_tensorflow(nest: Any) -> Any:
    return _tree.replace_leaves(_theirs, nest)


def from_tensorflow(nest: Any) -> Any:
    return _tree.replace_leaves(_ours, nest)


def _theirs(x: Any) -> Any:
    tf = state.tf
    if isinstance(x, KerasVariable):
        return _variable_as_constant(steppe.stop_gradient(x.value))
    if isinstance(x, Tensor):
        return tf.constant(np.asarray(steppe.stop_gradient(x)))
    if type(x) is state.spectrum_class:
        return tf.complex(*map(_theirs, x.parts))
    if isinstance(x, StringTensor):
        return tf.convert_to_tensor(x)
    if isinstance(x, dtypes.DType):
        return tf.as_dtype(x.name)
    if isinstance(x, TensorSpec):
        return tf.TensorSpec(x.shape, x.dtype.name, x.name)
    return x._in_tensorflow() if is_dataset(x) else x


def _ours(x: Any) -> Any:
    if not _tensorflow.owns(x):
        home = x.__globals__.get("__name__", "") if isinstance(x, types.FunctionType) else ""
        return with_conversions(x, x.__name__) if home.startswith("tensorflow.") else x
    if isinstance(x, (tf := tensorflow()).data.Dataset):
        return state.dataset_class._of_tensorflow(x)
    if type(x) is tf.TensorSpec and x.dtype.name in DENSE_DTYPES:
        shape = None if x.shape.rank is None else TensorShape(x.shape.as_list())
        return TensorSpec(shape, x.dtype.name, x.name)
    if not is_dense(x):
        return x
    array = _tensorflow.viewed(x)
    return TfStrings.holding(array) if array.dtype == object else TfTensor(array)


def is_dataset(x: Any) -> bool:
    """Whether it is one of steppe's."""
    return type(x) is state.dataset_class


def is_dense(x: Any) -> bool:
    """Whether it is a tensor of TensorFlow's that steppe can hold."""
    return _tensorflow.is_eager_tensor(x) and x.dtype.name in DENSE_DTYPES


# Calls.


@contextlib.contextmanager
def own_errors(details: Callable[[Exception], str] = lambda error: "") -> Iterator[None]:
    """Re-raises TensorFlow's errors as those of `steppe.tf.errors`, with `details` in front."""
    try:
        yield
    except state.tf.errors.OpError as error:
        message = details(error) + error.message
        if (kind := vars(_namespaces.errors).get(type(error).__name__)) is not None:
            raise kind(message) from None
        raise type(error)(error.node_def, error.op, message) from None


def with_conversions(fn: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wraps a function of TensorFlow's, so that it takes and returns steppe's values."""

    @functools.wraps(fn, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        given = args, kwargs
        tensorflow(f"`{name}`")
        if in_graph():
            args, kwargs = to_tensorflow(given)
            return fn(*args, **kwargs)
        _tensorflow.note_use()
        if _engine.is_tracing():
            refuse_for_eager_code()
            raise TraceError(f"{name} is TensorFlow's, and runs on the host")
        args, kwargs = to_tensorflow(given)
        leaves = _tree.flatten(given)[0]
        with own_errors(lambda error: _file_among(leaves)):
            result = fn(*args, **kwargs)
        if any(map(_is_inexact, _tree.flatten(result)[0])):
            for x in (x.parts[0] if type(x) is state.spectrum_class else x for x in leaves):
                if isinstance(x, Tensor | KerasVariable):
                    _foreign.refuse_crossing(steppe.numpy.asarray(x), name)
        result = from_tensorflow(result)
        if is_dataset(result):
            result._inherit([x for x in leaves if is_dataset(x)])
        return result

    return call


def _is_inexact(x: Any) -> bool:
    dtype = getattr(x, "dtype", None) if _tensorflow.owns(x) else None
    return dtype is not None and bool(dtype.is_floating or dtype.is_complex)


def _file_among(arguments: list[Any]) -> str:
    contents = (x.numpy() for x in arguments if isinstance(x, StringTensor) and not x.ndim)
    return "".join(f"{x.path}: " for x in contents if hasattr(x, "path"))


@functools.cache
def counterpart(path: str) -> Any:
    """TensorFlow's own object for a path under `steppe.tf`, or None."""
    parent, _, name = path.rpartition(".")
    if path == "steppe.tf":
        return tensorflow()
    owner = counterpart(parent)
    if (found := getattr(owner, name, None)) is None and isinstance(owner, types.ModuleType):
        with contextlib.suppress(ImportError):
            return importlib.import_module(f"{owner.__name__}.{name}")
    return found


def wrapped(value: Any, name: str) -> Any:
    """What a program gets for a member of TensorFlow's, or of a library around it."""
    if isinstance(value, type):
        makes_datasets = issubclass(value, tensorflow().data.Dataset)
        return with_conversions(value, name) if makes_datasets else value
    return with_conversions(value, name) if inspect.isroutine(value) else value


def tensorflows_op(op: Callable[..., Any]) -> Callable[..., Any]:
    """TensorFlow's op of the same public name as `op`, wrapped to take steppe's values."""
    modules = [m for m in list(sys.modules.values()) if isinstance(m, _callers.PublicModule)]
    paths = [f"{m.__name__}.{name}" for m in modules for name, x in vars(m).items() if x is op]
    tensorflow(f"`{op.__name__}` of these values")
    for path in sorted(paths, key=len):
        if (found := counterpart(path)) is not None:
            return with_conversions(found, path.removeprefix("steppe."))
    raise TypeError(f"TensorFlow has no op like {op.__name__}")
