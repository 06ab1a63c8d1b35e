"""Recurrent layers. Every one of them is a scan over its cell."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from keras.src import tree
from keras.src.backend.common.symbolic_scope import in_symbolic_scope

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.stateless import Bodies
from steppe import Tensor, TraceError, _engine


def rnn(
    step_function: Callable[[Any, Any], tuple[Any, Any]],
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Sequence[Any] | None = None,
    unroll: bool = False,
    input_length: int | None = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> tuple[Any, Any, Any]:
    """Returns the last output, all outputs and the last states. `unroll` changes nothing."""

    def swapped_if_time_major(x: Any) -> Tensor:
        tensor = convert_to_tensor(x)
        return xp.swapaxes(tensor, 0, 1) if time_major else tensor

    output_layout = None
    bodies, is_in_loop = Bodies(), True

    def flat_step(x: list[Tensor], states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        nonlocal output_layout
        nested_states = tree.pack_sequence_as(initial_states, states)
        if constants:
            nested_states = [*nested_states, *constants]
        step = functools.partial(step_function, tree.pack_sequence_as(inputs, x), nested_states)
        output, new_states = bodies.call(step)[0] if is_in_loop else step()
        output_layout = tree.map_structure(lambda _: None, output)
        flat_states = tree.flatten(new_states)
        if len(flat_states) != len(states):
            raise ValueError(
                f"rnn: the cell took {len(states)} states but returned {len(flat_states)}."
            )
        return (
            [convert_to_tensor(y) for y in tree.flatten(output)],
            [convert_to_tensor(n, old.dtype) for n, old in zip(flat_states, states, strict=True)],
        )

    if mask is not None:
        mask = swapped_if_time_major(convert_to_tensor(tree.flatten(mask)[0], "bool"))
        if mask.ndim == 3:
            mask = xp.any(mask, axis=-1)
    sequences = [swapped_if_time_major(x) for x in tree.flatten(inputs)]
    start = [convert_to_tensor(state) for state in tree.flatten(initial_states)]
    options = (bool(go_backwards), bool(zero_output_for_mask), bool(return_all_outputs))
    try:
        last_outputs, outputs, states = _engine.rnn(flat_step, sequences, start, mask, *options)
        # The loop cannot carry assignments out to a stateless scope, so such a cell is unrolled.
        is_in_loop = not bodies.have_assigned or in_symbolic_scope()
    except TraceError:  # The cell needs a value.
        if _engine.is_tracing():
            raise
        is_in_loop = False
    if not is_in_loop:
        # The cell runs unrolled, and the engine's loop only masks and collects its results.
        results = _step_by_step(flat_step, sequences, start, mask, bool(go_backwards))
        count = len(results) - len(start)
        last_outputs, outputs, states = _engine.rnn(
            lambda x, _: (x[:count], x[count:]), results, start, mask, *options
        )
    return (
        tree.pack_sequence_as(output_layout, last_outputs),
        tree.pack_sequence_as(output_layout, [swapped_if_time_major(y) for y in outputs]),
        tree.pack_sequence_as(initial_states, states),
    )


def _step_by_step(
    step: Callable[[list[Tensor], list[Tensor]], tuple[list[Tensor], list[Tensor]]],
    sequences: list[Tensor],
    states: list[Tensor],
    mask: Tensor | None,
    backwards: bool,
) -> list[Tensor]:
    """Calls the cell at each time. Gives the sequences of its outputs and then of its states."""
    results = {}
    for time in sorted(range(sequences[0].shape[1]), reverse=backwards):
        outputs, following = step([x[:, time] for x in sequences], states)
        results[time] = [*outputs, *following]
        if mask is not None:
            # The transposes put the batch axis last, so that the mask broadcasts.
            pairs = zip(following, states, strict=True)
            following = [xp.where(mask[:, time], new.T, old.T).T for new, old in pairs]
        states = following
    in_order = [results[time] for time in sorted(results)]
    return [xp.stack(parts, axis=1) for parts in zip(*in_order, strict=True)]


def cudnn_ok(*args: Any, **kwargs: Any) -> bool:
    return False


def _no_special_kernel(*args: Any, **kwargs: Any) -> NoReturn:
    """Keras catches this error, and falls back to `rnn` with the layer's cell."""
    raise NotImplementedError("The steppe backend runs every recurrent layer through `rnn`.")


lstm = gru = bidirectional_lstm = bidirectional_gru = _no_special_kernel
