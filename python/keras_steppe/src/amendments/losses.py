"""Keeps padding out of losses of any shape, and refuses gradients that another library has cut."""

import functools
from typing import Any

from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

from _steppe_keras_hook import amend_class
from keras_steppe.src import masks
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.replays import in_own_dtype, replayed
from steppe._foreign import keeping_gradients

_OVERLAPS = [("keras.src.losses.losses", name) for name in ("dice", "tversky")]


def amend(module: Any) -> None:
    call, reduce = module.Loss.__call__, module.reduce_weighted_values

    @functools.wraps(call)
    def call_keeping_mask(self: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        # Keras's own conversion to the loss's dtype would hide the mask from CTC.
        if (mask := get_keras_mask(y_pred)) is not None:
            y_pred = convert_to_tensor(y_pred, self.dtype)
            set_keras_mask(y_pred, mask)
        return call(self, y_true, y_pred, sample_weight)

    @functools.wraps(reduce)
    def reduce_weighted_values(
        values: Any, sample_weight: Any = None, mask: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        mask = masks.fitted(mask, tuple(getattr(values, "shape", ())))
        return reduce(values, sample_weight, mask, *args, **kwargs)

    def guard_call(cls: Any, /, **kwargs: Any) -> None:
        super(module.Loss, cls).__init_subclass__(**kwargs)
        amend_class(cls)
        if isinstance(vars(cls).get("call"), type(guard_call)):
            cls.call = keeping_gradients(cls.call)

    module.Loss.__call__ = replayed(call_keeping_mask, in_own_dtype)
    module.Loss.__init_subclass__ = classmethod(guard_call)
    module.reduce_weighted_values = reduce_weighted_values


def with_overlap_of_unmasked_steps(original: Any) -> Any:
    """Dice's and Tversky's losses sum over the steps, before Keras applies the mask."""

    @functools.wraps(original)
    def call(self: Any, y_true: Any, y_pred: Any) -> Any:
        name = getattr(self.fn, "__module__", None), getattr(self.fn, "__name__", None)
        if name in _OVERLAPS and (mask := get_keras_mask(y_pred)) is not None:
            y_true, y_pred = masks.zeroed(y_true, mask), masks.zeroed(y_pred, mask)
        return original(self, y_true, y_pred)

    return call
