"""Decides for each stage of a pipeline whether steppe or TensorFlow runs it.

A pipeline stays on steppe until a stage needs TensorFlow. TensorFlow then rebuilds it from its
*recipe*, the calls that made it, and runs the later stages too. A function that TensorFlow cannot
trace, such as one that calls a model, goes back to steppe, and so do the stages after it.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from steppe import _tensorflow, _tree
from steppe._overriding import overriding
from steppe.tf import _fallback
from steppe.tf._op import ForTensorFlow
from steppe.tf._probing import probing
from steppe.tf.data._freezing import frozen

Method = TypeVar("Method", bound=Callable[..., Any])

_WITH_FUNCTIONS = frozenset("filter flat_map interleave map".split())
# These stages count the passes of seeded shuffles, even where TensorFlow runs them.
_WITH_PASSES = frozenset(["repeat", "shuffle"])


class _Thread(threading.local):
    is_nested = False


_thread = _Thread()


def is_nested() -> bool:
    """Whether a stage's function is making the data set, as `flat_map`'s does for each element."""
    return _thread.is_nested


def nested() -> overriding:
    return overriding(_thread, is_nested=True)


def stage(method: Method) -> Method:
    """Decorates a method of `Dataset` that TensorFlow's method of the same name can replace."""
    own_name = method.__name__
    has_function = own_name in _WITH_FUNCTIONS

    @functools.wraps(method)
    def build(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        if _fallback.in_graph():
            return _call_tensorflows(own_name, args, kwargs)
        if has_function and not _thread.is_nested:
            args, kwargs = tuple(map(frozen, args)), {k: frozen(x) for k, x in kwargs.items()}
        recipe = functools.partial(_call_tensorflows, own_name, args, kwargs)
        parents = _parents(own_name, args, kwargs)
        follows_tensorflow = any(parent._is_tensorflows for parent in parents)
        if follows_tensorflow and own_name not in _WITH_PASSES:
            with contextlib.suppress(*[Exception] * has_function):
                return _in_tensorflow(recipe, parents, has_function)
        try:
            dataset = method(*args, **kwargs)
        except ForTensorFlow:
            return _in_tensorflow(recipe, parents, has_function)
        dataset._inherit(parents)
        if follows_tensorflow and own_name in _WITH_PASSES:
            is_seeded = dataset._passes.keys() != parents[0]._passes.keys()
            return _in_tensorflow(dataset._recipe if is_seeded else recipe, [dataset], False)
        dataset._recipe = dataset._recipe or functools.partial(_traced, recipe, has_function)
        # An error in the function itself comes again when the elements are read.
        if has_function and _needs_tensorflow(dataset) and not follows_tensorflow:
            with contextlib.suppress(Exception):
                return _in_tensorflow(recipe, parents, has_function)
        return dataset

    return cast(Method, build)


def _parents(name: str, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    given = _tree.flatten((args, kwargs))[0] if name in ("zip", "concatenate") else args[:1]
    return [x for x in given if _fallback.is_dataset(x)]


def _call_tensorflows(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    method = getattr(_fallback.tensorflow(f"This use of `{name}`").data.Dataset, name)
    args, kwargs = _fallback.to_tensorflow((args, kwargs))
    with _fallback.own_errors():
        return method(*args, **kwargs)


def _in_tensorflow(recipe: Callable[[], Any], parents: list[Any], has_function: bool) -> Any:
    _tensorflow.note_use()
    dataset = _fallback.state.dataset_class._of_tensorflow(_traced(recipe, has_function))
    dataset._inherit(parents)
    return dataset


def _traced(recipe: Callable[[], Any], has_function: bool) -> Any:
    return _tensorflow.traced_alone(recipe) if has_function else recipe()


def _needs_tensorflow(dataset: Any) -> bool:
    if _thread.is_nested or not _tensorflow.is_installed():
        return False
    before = _tensorflow.use_count(), _tensorflow.loaded()
    with contextlib.suppress(Exception), probing(is_stretched=False, is_wanted=False):
        dataset._example()
    return before != (_tensorflow.use_count(), _tensorflow.loaded())
