"""`print` and `assert_all`, which act in order on every run of a trace, a loop or a branch."""

import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import IO, Any

from steppe import _engine, _tree
from steppe._engine import Tensor, Variable, xp
from steppe._overriding import overriding
from steppe.typing import Array

# Prints and assertions are dropped while any of these returns true, as while Keras infers shapes.
muted: list[Callable[[], bool]] = []

# The handlers for `send`, by name.
receivers: dict[str, Callable[[str, list[Array]], None]] = {}

# Marks where a tensor's value goes in a printed line.
_HOLE = "\0tensor\0"
# Of a larger tensor, a trace keeps only the elements that are shown.
_MOST_ELEMENTS_COPIED = 1 << 14
_streams: weakref.WeakValueDictionary[str, IO[str]] = weakref.WeakValueDictionary()


class _Exporting(threading.local):
    # During an export: the function's `current_body`, and the assertions made directly in it.
    current: tuple[int, list[tuple[Tensor, str]]] | None = None


_exporting = _Exporting()


def assert_all(condition: Any, message: str) -> None:
    """Raises ValueError with `message` unless every element of `condition` is true.

    Inside a trace, a loop or a branch, the check is made by every run that reaches it. A run that
    fails changes no variable.
    """
    if any(test() for test in muted):
        return
    holds = xp.asarray(condition)
    if _exporting.current is not None and _exporting.current[0] == _engine.current_body():
        _exporting.current[1].append((holds, message))
    else:
        _engine.assert_all(holds, message)


def print(
    *values: Any, sep: str = " ", end: str = "\n", file: IO[str] | None = None, summarize: int = 3
) -> None:
    """As Python's `print`, but also works inside a trace, a loop or a branch.

    There it prints on every run, when that run ends. A tensor shows `summarize` elements at each
    end of each axis, or all of them if `summarize` is -1.
    """
    if any(test() for test in muted):
        return
    if _exporting.current is not None:
        warnings.warn("export: an exported function prints nothing.", stacklevel=2)
        return
    edge = max(summarize, 1) if summarize >= 0 else sys.maxsize
    leaves, structure = _tree.flatten(values)
    tensors = [_trimmed(xp.asarray(x), edge) for x in leaves if _has_value(x)]
    shown = _tree.unflatten(structure, [_Unquoted(_HOLE) if _has_value(x) else x for x in leaves])
    _engine.print(f"{_name_of(file)} {edge} {sep.join(map(str, shown))}{end}", tensors)


def send(receiver: str, note: str, tensors: list[Tensor]) -> None:
    """Like a print, but calls `receivers[receiver](note, arrays)`. An export leaves it out."""
    if _exporting.current is None and not any(test() for test in muted):
        _engine.print(f"{receiver} - {note}", tensors)


class _Unquoted(str):
    """A string whose repr has no quotes, for showing inside a list."""

    __repr__ = str.__str__


def _has_value(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | Variable) or hasattr(type(leaf), "__steppe_variable__")


def _trimmed(x: Tensor, edge: int) -> Tensor:
    """Drops the elements that are not shown, but for one, so that "..." still appears."""
    for axis in reversed(range(x.ndim)):
        if x.size > _MOST_ELEMENTS_COPIED and x.shape[axis] > 2 * edge + 1:
            before = (slice(None),) * axis
            x = xp.concatenate([x[*before, : edge + 1], x[*before, -edge:]], axis)
    return x


def _name_of(file: IO[str] | None) -> str:
    """A name for the stream. The standard ones are looked up at the time of writing."""
    if file is None or file is sys.stdout:
        return "stdout"
    if file is sys.stderr:
        return "stderr"
    _streams[str(id(file))] = file
    return str(id(file))


def _write(text: str, arrays: list[Array]) -> None:
    """The engine's printer. `text` is "<stream or receiver> <edge> <line>"."""
    name, edge, line = text.split(" ", 2)
    if name in receivers:
        receivers[name](line, arrays)
        return
    for array in arrays:
        line = line.replace(_HOLE, _text_of(array, int(edge), 1), 1)
    if (stream := _streams.get(name) if name.isdigit() else getattr(sys, name)) is not None:
        stream.write(line)


def _text_of(array: Array, edge: int, indent: int) -> str:
    """Formats an array as NumPy does, in a fraction of the time."""
    if array.ndim == 0:
        return str(array[()]).removesuffix(".0")
    if array.size == 0:
        return "[]"

    def texts(parts: Array) -> list[str]:
        if array.ndim == 1:
            return [str(number).removesuffix(".0") for number in parts]
        return [_text_of(part, edge, indent + 1) for part in parts]

    is_cut = len(array) > 2 * edge
    items = [*texts(array[:edge]), "...", *texts(array[-edge:])] if is_cut else texts(array)
    between = " " if array.ndim == 1 else "\n" * (array.ndim - 1) + " " * indent
    return f"[{between.join(items)}]"


def kept_in_export(call: Callable[[], list[Tensor]]) -> list[Tensor]:
    """Returns the results of `call`, made to depend on the assertions that it makes.

    An export holds no effects, so each assertion becomes a gather whose index is out of range if
    the assertion fails.
    """
    checks: list[tuple[Tensor, str]] = []
    # A constant token keeps the effects' variable out of the export's state.
    (token := _engine.effect_token()).assign(0)
    with overriding(_exporting, current=(_engine.current_body(), checks)):
        results = call()
    if (inner := token.value()).is_symbolic:  # A branch or a loop has asserted.
        results = [_engine.gather(xp.expand_dims(x, 0), inner, 0, "check") for x in results]
    else:
        _engine.evaluate([inner])
    return [_checked_by_rows(x, checks) for x in results] if checks else results


def _checked_by_rows(x: Tensor, checks: list[tuple[Tensor, str]]) -> Tensor:
    """Makes each row of `x` depend on that row of the checks, so a batch can still be split."""
    rows = x.shape[:1]
    zeros = xp.zeros(rows, "int32")
    for holds, message in checks:
        kept = len(rows) if holds.shape[:1] == rows else 0
        passed = xp.all(holds, axis=tuple(range(kept, holds.ndim)))
        failed = xp.astype(xp.logical_not(passed), "int32")
        zeros = _engine.gather(xp.expand_dims(zeros, kept), failed, kept, f"{message}.")
    return _engine.gather(xp.expand_dims(x, len(rows)), zeros, len(rows), "check")


_engine.set_printer(_write)
