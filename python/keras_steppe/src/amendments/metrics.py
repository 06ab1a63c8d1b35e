"""Keeps padding out of the built-in metrics, widens their counts, and replays their updates."""

import functools
import types
from collections.abc import Callable
from typing import Any

from keras.src.backend.common.masking import get_keras_mask

import steppe.numpy as xp
from _steppe_keras_hook import amend_class
from keras_steppe.src import masks
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.replays import in_own_dtype, replayed

Method = Callable[..., Any]


def amend(module: Any) -> None:
    def amend_subclass(cls: Any, /, **kwargs: Any) -> None:
        super(module.Metric, cls).__init_subclass__(**kwargs)
        if is_builtin := cls.__module__.startswith("keras.src."):
            amend_class(cls)
        if isinstance(update := vars(cls).get("update_state"), types.FunctionType):
            cls.update_state = replayed(update, in_own_dtype if is_builtin else lambda *_: None)

    module.Metric.__init_subclass__ = classmethod(amend_subclass)


def _weights(mask: Any, sample_weight: Any, dtype: str) -> Any:
    """The mask times the sample weights. The one of lower rank is broadcast along the last axes."""
    if mask is None:
        return sample_weight
    if sample_weight is None:
        return convert_to_tensor(mask, dtype)
    pair = [convert_to_tensor(x, dtype) for x in (mask, sample_weight)]
    rank = max(x.ndim for x in pair)
    return xp.multiply(*(xp.reshape(x, x.shape + (1,) * (rank - x.ndim)) for x in pair))


def fit_mask(cls: Any) -> None:
    """`MeanMetricWrapper` fails on a mask if its function gives one value for a whole sequence."""
    original = cls.update_state

    @functools.wraps(original)
    def update_state(self: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if (mask := get_keras_mask(y_pred)) is None:
            return original(self, y_true, y_pred, sample_weight)
        values = self._fn(y_true, y_pred, **self._fn_kwargs)
        shape = tuple(getattr(values, "shape", ()))
        mask = masks.fitted(mask, shape) if shape else None
        return super(cls, self).update_state(values, _weights(mask, sample_weight, self.dtype))

    cls.update_state = update_state


def _weighing_by_mask(original: Method, shape_of_weights: Callable[[Any, Any], Any]) -> Method:
    @functools.wraps(original)
    def update_state(self: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if (mask := get_keras_mask(y_pred)) is not None:
            mask = masks.fitted(mask, tuple(shape_of_weights(self, y_pred)))
            sample_weight = _weights(mask, sample_weight, self.dtype)
        return original(self, y_true, y_pred, sample_weight)

    return update_state


def counting_in_64_bits(init: Method) -> Method:
    """A confusion matrix in int32 would wrap after 8,192 images of 512 by 512 pixels."""

    @functools.wraps(init)
    def counting(
        self: Any, num_classes: int, name: Any = None, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        init(self, num_classes, name, "int64" if dtype in (None, "int") else dtype, *args, **kwargs)

    return counting


def masking_elements(original: Method) -> Method:
    return _weighing_by_mask(original, lambda metric, y_pred: y_pred.shape)


def masking_labels(original: Method) -> Method:
    return _weighing_by_mask(original, _labels)


def _labels(metric: Any, y_pred: Any) -> Any:
    shape = list(y_pred.shape)
    if not metric.sparse_y_pred:
        del shape[metric.axis]
    return shape
