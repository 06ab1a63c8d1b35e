"""Runs the layer in a `TimeDistributed` on all time steps at once."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from keras.src.backend.common.stateless_scope import in_stateless_scope

import steppe.numpy as xp
from keras_steppe.src import ops
from keras_steppe.src.conversion import convert_to_tensor
from steppe import Tensor, TraceError

Method = Callable[..., Any]


def for_all_steps_at_once(original: Method) -> Method:
    """Keras calls the wrapped layer once for each step, which makes many small products.

    It also takes a quantised layer's plain `call`, which multiplies by the codes without scales.
    """

    @functools.wraps(original)
    def call(self: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        wrapped = self.layer
        forward = wrapped.quantized_call if wrapped.quantization_mode else wrapped.call
        # All that Keras's own loop reads of the wrapper.
        stand_in = SimpleNamespace(
            layer=SimpleNamespace(
                call=forward,
                _call_has_mask_arg=wrapped._call_has_mask_arg,
                _call_has_training_arg=wrapped._call_has_training_arg,
            )
        )
        x = convert_to_tensor(inputs)
        if x.shape[1] == 0 or (mask is not None and tuple(mask.shape[:2]) != x.shape[:2]):
            return original(stand_in, inputs, training, mask)
        losses = [(layer, list(layer._losses)) for layer in wrapped._flatten_layers()]
        options = {"training": training} if wrapped._call_has_training_arg else {}
        sequences = {"inputs": x}
        if mask is not None and wrapped._call_has_mask_arg:
            sequences["mask"] = convert_to_tensor(mask)

        def one_step(step: dict[str, Tensor]) -> Any:
            output = forward(step.pop("inputs"), **step, **options)
            if any(len(layer._losses) != len(before) for layer, before in losses):
                raise TraceError("A loss cannot leave the step that adds it.")
            return output

        if not in_stateless_scope():  # That scope collects the losses itself.
            try:
                by_time = {name: xp.swapaxes(value, 0, 1) for name, value in sequences.items()}
                return xp.swapaxes(ops.control.vectorized_map(one_step, by_time), 0, 1)
            except TraceError:
                for layer, before in losses:
                    layer._losses[:] = before
        return original(stand_in, inputs, training, mask)

    return call
