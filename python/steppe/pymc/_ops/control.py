"""Ops with a graph inside, branches and checks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from steppe._control import cond, scan, vectorized_map
from steppe._engine import Tensor, custom_gradient, xp
from steppe.pymc._evaluation import (
    Ragged,
    TranslationError,
    Value,
    apply,
    evaluate,
    is_traced,
    kinds,
    known,
    rule,
    tensor,
)
from steppe.pymc._ops import linalg
from steppe.pymc._rewriting import gradient_graph, inner_graph

# Where an `OpFromGraph` holds the gradient that it was given, in PyTensor 2 and 3.
_OWN_GRADIENTS = ("lop_overrides", "grad_overrides", "pullback_overrides")


@rule("OpFromGraph", unconditional=True)
def _call(node: Apply, *inputs: Value) -> list[Value]:
    # PyTensor's own symbolic ops are already stable, and a rewrite might put the op inside itself.
    outputs = evaluate(*inner_graph(node, as_it_stands="SymbolicOp" in kinds(node.op)), inputs)
    if any(getattr(node.op, name, None) is not None for name in _OWN_GRADIENTS):
        return _with_own_gradient(node, inputs, outputs)
    return outputs


def _with_own_gradient(node: Apply, inputs: Sequence[Value], outputs: list[Value]) -> list[Value]:
    """Uses the op's own gradient, which may be finite where that of its graph is not."""
    sources, targets = (
        [i for i, x in enumerate(values) if isinstance(x, Tensor) and x.dtype.kind == "f"]
        for values in (inputs, outputs)
    )
    if not sources or not targets:
        return outputs

    def backward(cotangents: list[Tensor]) -> list[Tensor]:
        graph = gradient_graph(node, sources, targets)
        gradients = evaluate(*graph, [*inputs, *outputs, *cotangents])
        return [tensor(g, inputs[i].dtype) for g, i in zip(gradients, sources, strict=True)]

    found = custom_gradient([inputs[i] for i in sources], [outputs[i] for i in targets], backward)
    replaced = dict(zip(targets, found, strict=True))
    return [replaced.get(i, y) for i, y in enumerate(outputs)]


@rule("RandomVariable MinibatchRandomVariable", unconditional=True)
def _draw(node: Apply, *inputs: Value) -> None:
    raise TranslationError(
        f"the random draw {node.op} is no variable of the model, so the density would not be "
        "a function of the parameters"
    )


@rule("IfElse", unconditional=True)
def _branch(node: Apply, condition: Value, *both: Value) -> list[Value]:
    if_true, if_false = both[: len(node.outputs)], both[len(node.outputs) :]
    if not is_traced(condition):
        return list(if_true if condition else if_false)
    if any(np.shape(a) != np.shape(b) for a, b in zip(if_true, if_false, strict=True)):
        known(condition, "the shape of an ifelse")
    return [xp.where(condition != 0, a, b) for a, b in zip(if_true, if_false, strict=True)]


@rule("CheckAndRaise", unconditional=True)
def _check(node: Apply, x: Value, *conditions: Value) -> Value:
    """A trajectory cannot raise, so a failed check makes the density reject the point."""
    op, dtype = node.op, node.outputs[0].dtype
    rejects = getattr(op, "can_be_replaced_by_ninf", False)
    for condition in conditions:
        if not is_traced(condition) and condition:
            continue
        if not is_traced(condition) and not rejects:
            raise op.exc_type(op.msg)
        if not dtype.startswith("float"):
            raise TranslationError(f"the check '{op.msg}' guards a value that is not a float")
        x = xp.where(tensor(condition, "bool"), x, -math.inf if rejects else math.nan)
    return x


@rule("Blockwise")
def _blockwise(node: Apply, *inputs: Value) -> Any:
    rank = node.op.batch_ndim(node)
    core = node.op._create_dummy_core_node(node.inputs)
    batch = np.broadcast_shapes(*(x.shape[:rank] for x in inputs))
    if math.prod(batch) != 1 and linalg.takes_batches(core.op):
        return apply(core, list(inputs))
    tables = [x.reshape((math.prod(x.shape[:rank]), *x.shape[rank:])) for x in inputs]
    varying = {
        i: _rows(inputs[i], batch)
        for i, table in enumerate(tables)
        if len(table) != 1 and not _repeats_an_integer(table)
    }

    def one(rows: dict[int, Value]) -> list[Tensor]:
        own = [rows[i] if i in rows else table[0, ...] for i, table in enumerate(tables)]
        return list(map(tensor, apply(core, own)))

    if not varying:
        return [xp.broadcast_to(y, batch + y.shape) for y in one({})]
    return [xp.reshape(y, batch + y.shape[1:]) for y in vectorized_map(one, varying)]


def _rows(x: Value, batch: tuple[int, ...]) -> Tensor:
    shape = x.shape[len(batch) :]
    return xp.reshape(xp.broadcast_to(x, batch + shape), (math.prod(batch), *shape))


def _repeats_an_integer(table: Value) -> bool:
    """Whether all rows hold one known integer, such as a length, which must stay known."""
    is_integer = not is_traced(table) and table.dtype.kind in "iu"
    return is_integer and table.ndim == 1 and len(np.unique(table)) == 1


@rule("Scan", unconditional=True)
def _scan(node: Apply, *inputs: Value) -> list[Value]:
    loop = _Loop(node, list(inputs))
    try:
        return loop.compiled()
    except TranslationError:
        # Shapes may differ from step to step, as that of `x[:t]` does.
        if node.op.info.as_while:
            raise
    return loop.unrolled()


class _Loop:
    """A `Scan`. Its carry is the step's number, and then three kinds of state.

    A *buffer* is read and written at several taps, which only PyTensor's gradients do. A *window*
    is the last few values of an output, the oldest first. A *plain* state keeps no history.
    """

    def __init__(self, node: Apply, inputs: list[Value]) -> None:
        op = self._op = node.op
        self._body = inner_graph(node)
        self._steps = int(known(inputs[0], "the number of a scan's steps"))
        self._sequences = [x[: self._steps] for x in op.outer_seqs(inputs)]
        self._fixed = op.outer_non_seqs(inputs)
        self._taps = (*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices)
        self._histories = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
        windows = [
            [history[i] for i in range(-min(taps))]
            for history, taps in zip(self._histories, self._taps, strict=True)
        ]
        plain = list(op.outer_untraced_sit_sot(inputs))
        self._start = (np.array(0), list(op.outer_mitmot(inputs)), windows, plain)

    def compiled(self) -> list[Value]:
        if any(isinstance(state, np.random.Generator) for state in self._start[3]):
            raise TranslationError("a scan makes random draws that are no variable of the model")
        if self._op.info.as_while:
            return self._compiled_until()
        (_, buffers, _, plain), stacks = scan(
            lambda carry, xs: self._step(carry, xs)[:2], self._start, self._sequences, self._steps
        )
        return [*buffers, *self._outputs(stacks), *plain]

    def unrolled(self) -> list[Value]:
        carry, rows = self._start, []
        for t in range(self._steps):
            carry, row, _ = self._step(carry, [x[t, ...] for x in self._sequences])
            rows.append(row)
        stacks = [xp.stack(column) for column in zip(*rows, strict=True)]
        return [*carry[1], *self._outputs(stacks), *carry[3]]

    def _compiled_until(self) -> list[Value]:
        """A `scan` of the full length, whose steps do nothing once the `until` condition holds."""
        first = self._step(self._start, [tensor(x)[0] for x in self._sequences])[1]
        blank = [xp.zeros_like(y) for y in first]

        def body(state: Any, xs: list[Tensor]) -> Any:
            carry, done = state
            carry, row, done = cond(
                done, lambda: (carry, blank, done), lambda: self._step(carry, xs)
            )
            return (carry, done), row

        ((taken, buffers, _, plain), _), stacks = scan(
            body, (self._start, np.array(False)), self._sequences, self._steps
        )
        outputs = [Ragged(y, taken + (len(y) - self._steps)) for y in self._outputs(stacks)]
        return [*buffers, *outputs, *plain]

    def _step(self, carry: Any, xs: list[Value]) -> tuple[Any, list[Value], Value]:
        """Gives the next carry, a row of each output, and whether to stop."""
        op, info = self._op, self._op.info
        t, buffers, windows, plain = carry
        arguments = list(xs)
        for buffer, taps in zip(buffers, info.mit_mot_in_slices, strict=True):
            arguments += [tensor(buffer)[t + (tap - min(0, *taps))] for tap in taps]
        for window, taps in zip(windows, self._taps, strict=True):
            arguments += [window[tap] for tap in taps]
        results = evaluate(*self._body, [*arguments, *plain, *self._fixed])

        written, buffers = iter(op.inner_mitmot_outs(results)), list(buffers)
        for i, taps in enumerate(info.mit_mot_out_slices):
            for tap in taps:
                place = xp.reshape(t + (tap - min(0, *info.mit_mot_in_slices[i])), (1, 1))
                buffers[i] = xp.scatter_update(buffers[i], place, tensor(next(written))[None])
        newest = [*op.inner_mitsot_outs(results), *op.inner_sitsot_outs(results)]
        newest = [y.astype(old.dtype) for y, old in zip(newest, self._histories, strict=True)]
        windows = [[*window[1:], y] for window, y in zip(windows, newest, strict=True)]
        carry = (t + 1, buffers, windows, list(op.inner_untraced_sit_sot_outs(results)))
        done = tensor(results[-1], "bool") if info.as_while else None
        return carry, [*newest, *op.inner_nitsot_outs(results)], done

    def _outputs(self, stacks: list[Tensor]) -> list[Tensor]:
        """An output with taps begins with its initial values."""
        joined = [
            xp.concatenate([history[: -min(taps)], stack, history[self._steps - min(taps) :]])
            for history, taps, stack in zip(self._histories, self._taps, stacks, strict=False)
        ]
        return joined + stacks[len(joined) :]
