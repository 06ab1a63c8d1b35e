"""The functions that converted code calls. Without traced tensors, each acts as Python would."""

import builtins
import contextlib
import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, TraceError, _engine
from steppe._engine.traces import Origin
from steppe._traces import origins
from steppe._untraced import SetUpNeeded
from steppe.tf import _creation, _induction, math
from steppe.tf._autograph import ask_for_python_loop, control, steps
from steppe.tf._autograph.carries import Facts as Facts
from steppe.tf._autograph.carries import Variables
from steppe.tf._autograph.functions import converted_copy
from steppe.tf._conversion import is_tensor, operands, tensor
from steppe.tf._feeding import ReadsData
from steppe.tf._graph_runs import current_run, running
from steppe.tf._python_loops import MOST_UNROLLED, looping
from steppe.tf._tensor import adopt
from steppe.tf._tensor_array import Grows, TensorArray

Function = Callable[..., Any]
Thunk = Callable[[], Any]

_PLAIN = (list, tuple, dict, set, str)


def callee(fn: Any) -> Any:
    """The converted copy of the user's function, method or callable object."""
    if type(fn) is types.FunctionType:
        is_users = origins.origins[fn.__code__.co_filename] is Origin.USER
        return converted_copy(fn, sys.modules[__name__]) if is_users else fn
    if type(fn) is types.MethodType:
        return types.MethodType(callee(fn.__func__), fn.__self__)
    if type(fn) is functools.partial:
        return functools.partial(callee(fn.func), *fn.args, **fn.keywords)
    if type(fn) in (type, types.BuiltinFunctionType):
        return _BUILT_IN.get(fn, fn)
    method = next((vars(c)["__call__"] for c in type(fn).__mro__ if "__call__" in vars(c)), None)
    return types.MethodType(callee(method), fn) if type(method) is types.FunctionType else fn


def _is_traced(x: Any) -> bool:
    """Whether it is a tensor without a value, other than a stand-in for a Python number."""
    return is_tensor(x) and _engine.is_tracing() and tensor(x).is_symbolic


def _converting(plain: Function, dtype: str) -> Function:
    def convert(*args: Any, **kwargs: Any) -> Any:
        is_cast = len(args) == 1 and _is_traced(args[0])
        return _creation.cast(args[0], dtype) if is_cast else plain(*args, **kwargs)

    return convert


def _extremum(plain: Function, of_two: Function) -> Function:
    def find(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 1 and not kwargs and any(map(_is_traced, args)):
            return functools.reduce(of_two, args)
        return plain(*args, **kwargs)

    return find


_BUILT_IN: dict[Any, Function] = {
    float: _converting(float, "float32"),
    int: _converting(int, "int32"),
    max: _extremum(max, math.maximum),
    min: _extremum(min, math.minimum),
}

# Branches.


def _truth(x: Any) -> Any:
    return adopt(xp.astype(tensor(x), "bool").reshape(())) if _is_traced(x) else bool(x)


def if_(test: Any, if_true: Thunk, if_false: Thunk, facts: Facts) -> None:
    if _is_traced(test):
        variables = Variables(facts, if_true, if_false)
        control.branch_of_blocks(_truth(test), variables, if_true, if_false)
    else:
        (if_true if test else if_false)()


def choose(test: Any, if_true: Thunk, if_false: Thunk) -> Any:
    if not _is_traced(test):
        return if_true() if test else if_false()
    name = "an expression"
    return control.branch(_truth(test), lambda: {name: if_true()}, lambda: {name: if_false()})[name]


def and_(first: Any, second: Thunk) -> Any:
    return choose(first, second, lambda: first)


def or_(first: Any, second: Thunk) -> Any:
    return choose(first, lambda: first, second)


def not_(x: Any) -> Any:
    return math.logical_not(_truth(x)) if _is_traced(x) else not x


def asserted(test: Any, message: Any) -> Any:
    if not _is_traced(test):
        return test
    steppe.assert_all(_truth(test), str(message))
    return True


# Loops.


@contextlib.contextmanager
def _or_unrolled(variables: Variables) -> Iterator[None]:
    """Tries to trace a loop with known steps. On failure, the caller goes on to unroll it."""
    try:
        yield
    except SetUpNeeded:
        raise
    except Exception:
        variables.set(variables.at_start)


def _or_stepwise(loop: Function) -> Function:
    """Leaves to Python a loop that grows a TensorArray until a traced condition holds."""

    @functools.wraps(loop)
    def run(head: Any, step: Function, stop: Thunk | None, facts: Facts) -> None:
        try:
            loop(head, step, stop, facts)
        except Grows:
            if facts.stands_alone:
                ask_for_python_loop()
            raise

    return run


@_or_stepwise
def while_(test: Thunk, step: Function, stop: Thunk | None, facts: Facts) -> None:
    def goes_on() -> Any:
        return test() if stop is None else choose(stop(), lambda: False, lambda: _truth(test()))

    def traced_step(_: Any) -> Any:
        step()
        return goes_on()

    more, run = test(), current_run()
    is_on_tensors = is_tensor(more)
    if run and not _engine.is_tracing() and steps.has_array(step):
        step = steps.traced(step, facts)
    if is_on_tensors and _engine.is_tracing() and facts.is_pure and not _is_traced(more) and more:
        with _or_unrolled(variables := Variables(facts, test, step)):
            return control.while_loop(variables, True, traced_step, 0)
    for number in itertools.count():
        if _is_traced(more):
            return control.while_loop(Variables(facts, test, step), more, traced_step, number)
        if not more:
            break
        with running(run, number) if is_on_tensors else contextlib.nullcontext():
            more = traced_step(number)
    return None


@dataclass
class _Range:
    """A range with a traced bound, whose length is unknown."""

    start: Any
    limit: Any
    delta: Any

    def has(self, value: Any) -> Any:
        return xp.where(xp.greater(self.delta, 0), value < self.limit, value > self.limit)


@contextlib.contextmanager
def _or_in_steps() -> Iterator[None]:
    """Goes around the start of a loop that may turn out to be over a data set."""
    try:
        yield
    except ReadsData:
        ask_for_python_loop()
        raise


def for_items(fn: Function) -> Function:
    """Wraps the function in `for x in fn(...)`, so that `range` can take traced bounds."""
    if fn not in (builtins.range, _creation.range, enumerate, zip):
        return fn

    def make(*args: Any, **kwargs: Any) -> Any:
        if fn not in (enumerate, zip) and any(map(_is_traced, [*args, *kwargs.values()])):
            return _traced_range(*args, **kwargs)
        with _or_in_steps():
            return fn(*args, **kwargs)

    return make


def _traced_range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> _Range:
    bounds = operands(*((0, start, delta) if limit is None else (start, limit, delta)))
    steppe.assert_all(bounds[2] != 0, "range: the step is 0")
    return _Range(*(x if dtype is None else _creation.cast(x, dtype) for x in bounds))


@_or_stepwise
def for_(items: Any, step: Function, stop: Thunk | None, facts: Facts) -> None:
    is_counted = is_tensor(items) or isinstance(items, _Range | range)
    if not _engine.is_tracing():
        is_over_data = steps.has_iterator(step) if is_counted else not isinstance(items, _PLAIN)
        if (is_over_data or (is_counted and steps.has_array(step))) and current_run():
            step = steps.traced(step, facts)
    elif is_counted and not facts.is_pure and facts.stands_alone and steps.has_iterator(step):
        ask_for_python_loop()
    if isinstance(items, _Range):
        return _over_range(items, step, stop, Variables(facts, step))
    if is_tensor(items):
        rows = tensor(items)
        if rows.ndim and facts.is_pure and _engine.is_tracing():
            rows = _left_after_loop(rows, step, stop, facts)
        items = looping(map(adopt, rows))
    with _or_in_steps():
        numbered = enumerate(items)
    for number, item in numbered:
        if stop is None or not _is_traced(stop()):
            step(item)
            if stop is not None and not _is_traced(stop()) and stop():
                break
        elif isinstance(items, range):
            rest = _Range(*operands(items[number], items.stop, items.step))
            return _over_range(rest, step, stop, Variables(facts, step))
        elif isinstance(items, list | tuple) or is_tensor(item):
            blocks = (lambda: None), functools.partial(step, item)
            control.branch_of_blocks(_truth(stop()), Variables(facts, step), *blocks)
        else:
            raise TraceError("a loop over an iterator cannot end by a traced condition")
    return None


def _left_after_loop(rows: Tensor, step: Function, stop: Thunk | None, facts: Facts) -> Tensor:
    """Traces as many rows as it can as one loop, and returns the rest, to be unrolled.

    The last step may differ from the others, as when the last batch is not full.
    """
    count = rows.shape[0]
    for taken in (count, count - 1) if stop is None else (count,):
        if taken > MOST_UNROLLED:
            with _or_unrolled(variables := Variables(facts, step)):
                _over_rows(rows[:taken], step, stop, variables)
                return rows[taken:]
    return rows


def _over_range(span: _Range, step: Function, stop: Thunk | None, variables: Variables) -> None:
    def at(number: Any) -> Any:
        return span.start + xp.astype(xp.asarray(number), span.start.dtype) * span.delta

    def goes_on(number: Any) -> Any:
        return span.has(at(number)) if stop is None else span.has(at(number)) & not_(stop())

    def traced_step(number: Tensor) -> Any:
        step(adopt(at(number)))
        return goes_on(number + 1)

    control.while_loop(variables, goes_on(0), traced_step, 0)


def _over_rows(rows: Tensor, step: Function, stop: Thunk | None, variables: Variables) -> None:
    if stop is not None:
        numbers = _Range(*operands(0, rows.shape[0], 1))
        return _over_range(numbers, lambda i: step(adopt(rows[i])), stop, variables)
    # The final size of a growing TensorArray is known if each step writes at the loop's own index.
    growing = {k: x for k, x in variables.live().items() if isinstance(x, TensorArray) and x.grows}
    variables.set(variables.at_start | {k: x.grown_for(rows) for k, x in growing.items()})

    def traced_step(row: Tensor) -> None:
        _induction.begin(item := adopt(row), rows)
        arrays = {name: x for name, x in variables.live().items() if name in growing}
        for array in arrays.values():
            array.expect_write(item)
        step(item)
        for name in arrays:
            variables.live()[name].check_written()

    control.scan(variables, rows, traced_step)
    after = variables.live()
    variables.set(after | {name: after[name].growing_again() for name in growing})
    return None
