"""Evaluates a PyTensor graph: known values with NumPy, and the rest as steppe's ops.

A value is *known* if it depends only on the data, and *traced* if it depends on the parameters.
Shapes and indices are therefore at hand as arrays, and an op needs a rule only if a parameter
reaches it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.elemwise import Elemwise

from steppe._engine import Tensor, xp

# A Tensor or a Ragged if it is traced, and otherwise whatever PyTensor's `perform` takes.
Value: TypeAlias = Any
# From a node and its inputs' values to its output's value, or a list of them.
Rule: TypeAlias = Callable[..., Any]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}
# The rules that also take a node whose inputs are all known.
_UNCONDITIONAL: set[Rule] = set()


class TranslationError(NotImplementedError):
    """The model has a part that steppe cannot sample."""


class Ragged:
    """The steps that a `scan` with `until` took: the first `length` rows of `padded`."""

    def __init__(self, padded: Tensor, length: Tensor) -> None:
        self.padded, self.length = padded, length


def rule(names: str, unconditional: bool = False) -> Callable[[R], R]:
    """Registers a rule for the ops with these class names, whose modules vary between releases."""

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names.split(), function))
        if unconditional:
            _UNCONDITIONAL.add(function)
        return function

    return register


def kinds(op: Any) -> Iterable[str]:
    """The names of an op's classes, most derived first, up to any user's class that computes."""
    for base in type(op).__mro__:
        if base.__module__.startswith(("pytensor.", "pymc.")):
            yield "sparse." * base.__module__.startswith("pytensor.sparse") + base.__name__
        elif "perform" in vars(base) or "impl" in vars(base):
            return


def kind_of(variable: Variable) -> str:
    """The class name of the op that computes `variable`; for an Elemwise, of its scalar op."""
    op = variable.owner.op if variable.owner else None
    return next(iter(kinds(op.scalar_op if isinstance(op, Elemwise) else op)), "")


def look_up(table: dict[str, R], op: Any) -> R | None:
    return next((table[kind] for kind in kinds(op) if kind in table), None)


def is_traced(value: Value) -> bool:
    return isinstance(value, Tensor | Ragged)


def known(value: Value, what: str) -> Any:
    """`value`, which decides a shape and so must not be traced. `what` names it in the error."""
    if is_traced(value):
        raise TranslationError(f"{what} depends on the parameters, but shapes must be fixed")
    return value


def integers(values: Iterable[Value], what: str) -> tuple[int, ...]:
    return tuple(int(known(value, what)) for value in known(values, what))


def tensor(value: Value, dtype: str | None = None) -> Tensor:
    # A scalar would be compiled in, and new data then be a new program.
    is_scalar = not is_traced(value) and np.ndim(value) == 0
    found = xp.reshape(np.ravel(value), ()) if is_scalar else xp.asarray(value)
    return found if dtype is None or found.dtype == dtype else xp.astype(found, dtype)


def literal(variable: Variable, value: Value, dtype: Any) -> Tensor:
    """As `tensor`, but a scalar constant of the graph is compiled in, so it can be simplified."""
    if is_traced(value):
        return tensor(value, dtype)
    value = np.asarray(value).astype(dtype, copy=False)
    if isinstance(variable, Constant) and value.size == 1:
        return xp.full(value.shape, value.item(), dtype)
    return tensor(value)


class Evaluation:
    """The values of a graph's variables, found when they are asked for."""

    def __init__(self, inputs: Sequence[Variable], values: Iterable[Value]) -> None:
        self._values = dict(zip(inputs, values, strict=True))

    def __getitem__(self, wanted: Variable) -> Value:
        values, pending = self._values, [wanted]
        while pending:
            variable = pending[-1]
            node = variable.owner
            if variable in values:
                pending.pop()
            elif node is None:
                values[variable] = _leaf(variable)
            elif missing := [each for each in self._needed(node) if each not in values]:
                pending += missing
            else:
                results = apply(node, [values.get(each) for each in node.inputs])
                values.update(zip(node.outputs, results, strict=True))
        return values[wanted]

    def _needed(self, node: Apply) -> Sequence[Variable]:
        """The inputs to evaluate first. A branch that is known not to be taken may be invalid."""
        if "IfElse" not in kinds(node.op):
            return list(node.inputs)
        if node.inputs[0] not in self._values:
            return [node.inputs[0]]
        condition, count = self._values[node.inputs[0]], len(node.outputs)
        if is_traced(condition):
            return list(node.inputs)
        return list(node.inputs[1 : 1 + count] if condition else node.inputs[1 + count :])


def evaluate(
    inputs: Sequence[Variable], outputs: Sequence[Variable], values: Iterable[Value]
) -> list[Value]:
    evaluation = Evaluation(inputs, values)
    return [evaluation[output] for output in outputs]


def apply(node: Apply, inputs: list[Value]) -> list[Value]:
    translate = look_up(RULES, node.op)
    if translate not in _UNCONDITIONAL and not any(map(is_traced, inputs)):
        return _perform(node, inputs)
    if translate is None:
        raise TranslationError(f"steppe has no translation of the op {type(node.op).__name__}")
    takes_ragged = translate in (RULES["Subtensor"], RULES["Shape"], RULES["Shape_i"])
    if not takes_ragged and any(isinstance(each, Ragged) for each in inputs):
        raise TranslationError(
            f"{node.op} takes all steps of a scan with `until`, whose number is not fixed"
        )
    results = translate(node, *inputs)
    results = results if isinstance(results, list | tuple) else [results]
    return [
        tensor(result, output.type.dtype) if isinstance(result, Tensor) else result
        for result, output in zip(results, node.outputs, strict=True)
    ]


def _leaf(variable: Variable) -> Value:
    if isinstance(variable, Constant):
        return variable.data
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    raise TranslationError(f"{variable} is neither a variable of the model nor data")


def _perform(node: Apply, inputs: list[Value]) -> list[Value]:
    storage = {variable: [value] for variable, value in zip(node.inputs, inputs, strict=True)}
    storage |= {output: [None] for output in node.outputs}
    computed = {variable: [variable in node.inputs] for variable in storage}
    with np.errstate(all="ignore"):
        node.op.make_thunk(node, storage, computed, [], impl="py")()
    return [storage[output][0] for output in node.outputs]
