"""Has built-in layers keep their masks, and leave the masked steps out of their statistics."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

import steppe.numpy as xp
from keras_steppe.src import masks
from keras_steppe.src.conversion import convert_to_tensor
from steppe import Tensor

Method = Callable[..., Any]


def passing_masks_on(init: Method) -> Method:
    """Keras 3.16.0 has recurrent layers drop their mask, so that later layers count the padding."""

    @functools.wraps(init)
    def passing(self: Any, *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        self.supports_masking = True

    vars(passing)["__signature__"] = inspect.signature(init)
    return passing


def in_order_of_outputs(compute_mask: Method) -> Method:
    """With `go_backwards` the outputs are reversed in time, but Keras's mask for them is not."""

    @functools.wraps(compute_mask)
    def reversed_with_them(self: Any, inputs: Any, mask: Any) -> Any:
        first = tree.flatten(mask)[0]
        if self.go_backwards and self.return_sequences and first is not None:
            # Keras's op also takes symbolic masks. It cannot be imported before this module.
            from keras.src.ops import flip

            mask = flip(first, axis=1)
        return compute_mask(self, inputs, mask)

    return reversed_with_them


def for_both_directions(original: Method) -> Method:
    """`Bidirectional.compute_mask` fails for a stateful layer that returns its states."""

    @functools.wraps(original)
    def compute_mask(self: Any, inputs: Any, mask: Any) -> Any:
        if not (self.return_state and self.states is not None):
            return original(self, inputs, mask)
        outputs = [tree.flatten(mask)[0] if self.return_sequences else None]
        return (*outputs * (1 if self.merge_mode else 2), *(None for _ in self.states))

    return compute_mask


def leaving_masks_on_inputs(original: Method) -> Method:
    """Attention deletes its inputs' masks, so their other readers would count the padding."""

    @functools.wraps(original)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = [(x, get_keras_mask(x)) for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
        try:
            return original(self, *args, **kwargs)
        finally:
            for x, mask in given:
                if mask is not None:
                    set_keras_mask(x, mask)

    return call


def with_moments_of_unmasked_steps(original: Method) -> Method:
    """`GroupNormalization` passes a mask on, but counts the padding in its means and variances."""

    @functools.wraps(original)
    def call(self: Any, inputs: Any) -> Any:
        mask = get_keras_mask(inputs)
        if mask is None or not 1 < len(mask.shape) <= self.axis % len(inputs.shape):
            return original(self, inputs)
        dtype = "float64" if self.compute_dtype == "float64" else "float32"
        x = xp.moveaxis(convert_to_tensor(inputs, dtype), self.axis, -1)
        by_group = (len(x), -1, self.groups, x.shape[-1] // self.groups)
        counts = xp.reshape(masks.fitted(convert_to_tensor(mask, "bool"), x.shape), by_group)
        total = xp.maximum(xp.sum(counts, axis=(1, 3), keepdims=True, dtype=dtype), 1)

        def mean(values: Tensor) -> Tensor:
            return xp.sum(xp.where(counts, values, 0), axis=(1, 3), keepdims=True) / total

        centred = (grouped := xp.reshape(x, by_group)) - mean(grouped)
        y = xp.reshape(centred * xp.rsqrt(mean(centred * centred) + self.epsilon), x.shape)
        if self.scale:
            y = y * convert_to_tensor(self.gamma, dtype)
        if self.center:
            y = y + convert_to_tensor(self.beta, dtype)
        return convert_to_tensor(xp.moveaxis(y, -1, self.axis), self.compute_dtype)

    return call


def unmoved_by_padding_alone(original: Method) -> Method:
    """`BatchNormalization` moves its averages towards 0 for a batch that is all padding."""

    @functools.wraps(original)
    def call(self: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if mask is None or not (training and self.trainable):
            return original(self, inputs, training, mask)
        before = [(each, convert_to_tensor(each.value)) for each in self.non_trainable_weights]
        outputs = original(self, inputs, training, mask)
        has_data = xp.sum(convert_to_tensor(mask, "bool"), dtype="float32") > 0
        for average, old in before:
            average.assign(xp.where(has_data, convert_to_tensor(average.value), old))
        return outputs

    return call
