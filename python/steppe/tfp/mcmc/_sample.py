"""Runs a kernel in one compiled loop."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import TraceError, _engine, _tree, random
from steppe._traces import rewriting
from steppe.tf._autograph import callee
from steppe.tf._conversion import tensor, tensors_in
from steppe.tf._graph_runs import control_flow, running
from steppe.tf._tensor import adopt
from steppe.tfp.mcmc._kernel import as_tensors
from steppe.tfp.random import key_of, seed_of

__all__ = ["CheckpointableStatesAndTrace", "StatesAndTrace", "sample_chain"]


class StatesAndTrace(NamedTuple):
    all_states: Any
    trace: Any


class CheckpointableStatesAndTrace(NamedTuple):
    all_states: Any
    trace: Any
    final_kernel_results: Any


def _all_results(state: Any, results: Any) -> Any:
    return results


def sample_chain(
    num_results: Any,
    current_state: Any,
    previous_kernel_results: Any = None,
    kernel: Any = None,
    num_burnin_steps: Any = 0,
    num_steps_between_results: Any = 0,
    trace_fn: Callable[[Any, Any], Any] | None = _all_results,
    return_final_kernel_results: bool = False,
    parallel_iterations: int = 10,
    seed: Any = None,
    name: str | None = None,
) -> Any:
    """Runs the kernel. Returns the states along a new first axis, and the results of `trace_fn`."""
    if kernel is None:
        raise ValueError("sample_chain: it needs a kernel")
    if not kernel.is_calibrated:
        message = "sample_chain: the kernel is not calibrated, so the chain may miss its target."
        warnings.warn(message, stacklevel=2)
    counts = {
        "num_burnin_steps": num_burnin_steps,
        "num_steps_between_results": num_steps_between_results,
    }
    for what, count in {"num_results": int(num_results), **counts}.items():
        if isinstance(count, int) and count < 0:
            raise ValueError(f"sample_chain: {what} cannot be negative, but is {count}")
    burnin, gap = (xp.astype(tensor(count), "int64") for count in counts.values())
    # How many steps have been made at each result.
    ends = burnin + 1 + (gap + 1) * xp.arange(int(num_results))

    key, state = key_of(seed), as_tensors(current_state)
    results = previous_kernel_results
    start = (
        xp.asarray(0),
        state,
        tensors_in(kernel.bootstrap_results(state) if results is None else results),
    )

    with control_flow() as run:

        def advance(carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            step, *now = adopt(carry)
            # A kernel of the user's own need not take a seed that nobody gave.
            is_own = type(kernel).__module__.startswith("steppe.")
            seeded = (
                {"seed": adopt(seed_of(random.fold_in(key, step)))}
                if is_own or seed is not None
                else {}
            )
            with running(run, step):
                state, results = kernel.one_step(*now, **seeded)
            return step + 1, tensors_in(state), tensors_in(results)

        def traced(carry: tuple[Any, Any, Any]) -> Any:
            with running(run, carry[0]):
                return carry[1], () if trace_fn is None else tensors_in(
                    callee(trace_fn)(*adopt(carry[1:]))
                )

        loop = _in_one_loop if _engine.is_tracing() else _outside_a_trace
        last, (states, trace) = loop(advance, traced, start, ends)
    if not _engine.is_tracing():
        steppe.evaluate(states, trace, last if return_final_kernel_results else ())
    if return_final_kernel_results:
        return adopt(CheckpointableStatesAndTrace(states, trace, last[2]))
    return adopt(states if trace_fn is None else StatesAndTrace(states, trace))


def _in_one_loop(advance: Any, traced: Any, start: Any, ends: Any) -> tuple[Any, Any]:
    def reach(carry: Any, end: Any) -> tuple[Any, Any]:
        carry = steppe.while_loop(lambda now: now[0] < end, advance, carry)
        return carry, traced(carry)

    return steppe.scan(reach, start, ends)


def _outside_a_trace(*loop: Any) -> tuple[Any, Any]:
    """Compiles the loop if it can, with converted control flow if need be.

    Else runs it in Python.
    """
    try:
        return _in_one_loop(*loop)
    except TraceError as error:
        message = f"sample_chain runs its Python code at every step, which is slower: {error}"
    with contextlib.suppress(Exception), rewriting.at(rewriting.Stage.REWRITTEN):
        return _in_one_loop(*loop)
    warnings.warn(message, steppe.UntracedWarning, stacklevel=3)
    return _step_by_step(*loop)


def _step_by_step(advance: Any, traced: Any, carry: Any, ends: Any) -> tuple[Any, Any]:
    """For a model that needs values, as one written in NumPy does."""
    rows, made = [], 0
    for end in ends.tolist():
        for _ in range(made, end):
            carry = advance(carry)
            steppe.evaluate(carry)
        made = end
        rows.append(_tree.flatten(traced(carry)))
    columns = zip(*(leaves for leaves, _ in rows), strict=True)
    return carry, _tree.unflatten(rows[0][1], (xp.asarray(np.stack(column)) for column in columns))
