"""`tf.function` over `steppe.function`."""

import collections
import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

import steppe
from keras_steppe.src.training.host_stage import has_strings
from steppe import _engine, _pickling, _tree
from steppe._traces import origins
from steppe._traces.strictness import refuse_for_eager_code
from steppe.tf import _autograph, _fallback, config
from steppe.tf._concrete import ConcreteFunction, KnownCalls
from steppe.tf._conversion import convert_to_tensor, is_tensor, tensor, tensors_in
from steppe.tf._feeding import DataIterator, Feeder
from steppe.tf._graph_gradients import TapeNeeded, Taping
from steppe.tf._graph_runs import Clock, Run, calling, current_run, running
from steppe.tf._hosted import Hosted
from steppe.tf._missing import refuse
from steppe.tf._shape import TensorSpec, map_specs
from steppe.tf._spectrum import Spectrum
from steppe.tf._tensor import TfStrings, adopt

# These tune TensorFlow's compilers, and steppe compiles every program in one way.
_IGNORED_OPTIONS = frozenset(
    "autograph jit_compile reduce_retracing experimental_implements experimental_attributes "
    "experimental_autograph_options experimental_relax_shapes experimental_compile "
    "experimental_follow_type_hints".split()
)

origins.bookkeeping.update(["_known_calls", "_taping"])


class Traced(steppe.Function[..., Any]):
    """As in TensorFlow, Python's side effects that change no result happen only in tracing."""

    _repeats_effects = False


class Function:
    """See `function`."""

    # For a method, `__get__` makes a view that shares the `__dict__` and has its own `_instance`.
    __slots__ = ("__dict__", "__weakref__", "_instance")
    _instance: tuple[object, ...]

    def __init__(self, fn: Callable[..., Any], input_signature: Sequence[Any] | None) -> None:
        if not isinstance(input_signature, list | tuple | None):
            raise TypeError("function: input_signature must be a list or a tuple of TensorSpecs")
        functools.update_wrapper(self, fn, updated=())
        self._instance = ()
        self.python_function = fn
        self.input_signature = input_signature
        self._signature = None if input_signature is None else inspect.signature(fn)
        # The signature leaves out a method's `self`.
        self._skipped = 0
        self._clocks: collections.defaultdict[Hashable, Clock] = collections.defaultdict(Clock)
        self._taping, self._known_calls = Taping(), KnownCalls()

        @functools.wraps(fn, updated=())
        def as_one_run(*args: Any, **kwargs: Any) -> Any:
            self._known_calls.may_grow = True
            with running(Run(lambda: self._clock(args, kwargs))), _autograph.allowing_python_loop():
                return self._in_trace(args, kwargs)

        self._traced = Traced(as_one_run)
        self._feeder = Feeder(as_one_run, Traced)
        self._loops_over_data = False
        self._on_strings = Hosted(as_one_run, Traced)

    def __set_name__(self, owner: type, name: str) -> None:
        self._skipped = 1

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        view = object.__new__(type(self))
        view.__dict__, view._instance = vars(self), (instance,)
        return types.MethodType(view, instance)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and vars(other) is vars(self)

    def __hash__(self) -> int:
        return id(vars(self))

    def __reduce__(self) -> str | tuple[Any, ...]:
        fn = self.python_function
        return _pickling.reduce_decorated(self, fn, Function, self.input_signature)

    @functools.cached_property
    def _undecorated(self) -> Callable[..., Any]:
        return _pickling.nameable_twin(self, self.python_function)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.python_function)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """Notes the signature, as for saving. The trace is made by the first such call."""
        args = args if args or kwargs else tuple(self.input_signature or ())
        self._known_calls.note(self._instance, args, kwargs)
        return ConcreteFunction(self._bound(), *args, **kwargs)

    def _concrete_functions(self) -> list[ConcreteFunction]:
        """One for the input signature, and one for each known call from outside other functions."""
        calls: list[Any] = [] if self.input_signature is None else [(self.input_signature, {})]
        calls += self._known_calls.of(self._instance)
        return [ConcreteFunction(self._bound(), *args, **kwargs) for args, kwargs in calls]

    def _bound(self) -> Callable[..., Any]:
        return types.MethodType(self, *self._instance) if self._instance else self

    def __getattr__(self, name: str) -> Any:
        refuse("A tf.function", name, dir(self), "call it, or its `python_function`")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _fallback.in_graph():
            return _fallback.tensorflow().function(self.python_function)(*args, **kwargs)
        if config.functions_run_eagerly():
            return self.python_function(*args, **kwargs)
        if self._signature is not None:
            args, kwargs = self._conformed(self._signature.bind(*args, **kwargs))
        if _engine.is_tracing():
            return adopt(self._in_trace(args, kwargs))
        while True:
            with contextlib.suppress(TapeNeeded):
                result = self._outside_traces(args, kwargs)
                break
        if self._known_calls.may_grow:
            self._known_calls.note(args[: self._skipped], args[self._skipped :], kwargs)
        return result

    def _outside_traces(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with calling(lambda: self._clock(args, kwargs)):
            if not self._loops_over_data:
                try:
                    return adopt(self._replayed(args, kwargs))
                except _autograph.PythonLoopNeeded:
                    self._loops_over_data = True
            with running(Run(lambda: self._clock(args, kwargs))):
                args, kwargs = adopt(_arrays_as_tensors((args, kwargs)))
                return adopt(_results(_autograph.convert(self.python_function)(*args, **kwargs)))

    def _replayed(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, structure = _tree.flatten((args, kwargs))
        # A scalar string is a file's name or a record, and a function that takes one is not traced.
        if has_strings(leaves) and has_strings([x for x in leaves if getattr(x, "ndim", 0)]):
            return self._on_strings(*args, **kwargs)
        if any(DataIterator in type(x).__mro__ for x in leaves):
            return self._feeder(leaves, structure)
        return self._traced(*args, **kwargs)

    def _in_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs = adopt((args, kwargs))
        with self._taping.call((args, kwargs)):
            return _results(_autograph.call(self.python_function, *args, **kwargs))

    def _clock(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Clock:
        """TensorFlow has a graph for each instance and each signature, and counts their runs."""
        leaves = _tree.flatten((args, kwargs))[0] if self.input_signature is None else []
        arrays = [x for x in leaves if _is_array(x)]
        instance = [id(x) for x in args[: self._skipped]]
        return self._clocks[*instance, *((x.shape, np.dtype(x.dtype)) for x in arrays)]

    def _conformed(self, bound: inspect.BoundArguments) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bound.apply_defaults()
        specs = tuple(self.input_signature or ())
        first, last = self._skipped, self._skipped + len(specs)
        args = bound.args
        given = map_specs(_conform, specs, args[first:last], "input_signature")
        return (*args[:first], *given, *args[last:]), bound.kwargs


def _results(nest: Any) -> Any:
    return _tree.map_leaves(
        lambda x: x.in_tensorflow() if type(x) is Spectrum else x, tensors_in(nest)
    )


def _arrays_as_tensors(nest: Any) -> Any:
    return _tree.map_leaves(
        lambda x: tensor(x) if isinstance(x, np.ndarray) and _is_array(x) else x, nest
    )


def _is_array(x: Any) -> bool:
    return is_tensor(x) or (isinstance(x, np.ndarray) and x.dtype.kind not in "OSU")


def _conform(spec: TensorSpec, value: Any) -> Any:
    x: Any
    if spec.dtype == "string":
        x = TfStrings(value)
    else:
        x = tensor(value) if is_tensor(value) else convert_to_tensor(value, spec.dtype)
    if not spec.is_compatible_with(x):
        raise TypeError(f"input_signature: a {x.dtype} tensor of shape {x.shape} is not a {spec}")
    return x


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    **options: Any,
) -> Any:
    """Decorates `func` so that it is traced for each kind of call, and then replayed.

    Python's branches and loops on tensors become the engine's. `input_signature` converts and
    checks the arguments; each shape that it allows still gets a trace of its own.
    """
    if unknown := options.keys() - _IGNORED_OPTIONS:
        raise TypeError(f"function: unknown arguments {sorted(unknown)}")
    if func is None:
        return lambda decorated: Function(decorated, input_signature)
    return Function(func, input_signature)


def executing_eagerly() -> bool:
    refuse_for_eager_code()
    return not _engine.is_tracing()


def inside_function() -> bool:
    return current_run() is not None
