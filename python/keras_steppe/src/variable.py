"""Keras variables over the engine's."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src.backend.common import KerasVariable

import steppe
import steppe.numpy as xp
from keras_steppe.src import call_state
from keras_steppe.src.conversion import convert_to_tensor
from steppe import Tensor, _engine, _numpy_results, _tensorflow_tapes


@functools.cache
def _zero(dtype: str) -> Tensor:
    with steppe.init_scope():
        return xp.zeros((), dtype)


class Variable(KerasVariable):  # type: ignore[misc]
    # None until initialised, which a stateless scope puts off.
    _state: steppe.Variable | None = None
    # For an accumulator of gradients, the `accumulation.RowLog` that any assignment outdates.
    _row_log: Any = None

    @property
    def _value(self) -> Tensor | None:
        return None if self._state is None else self._state.value()

    @_value.setter
    def _value(self, value: Tensor | None) -> None:
        if value is None:
            self._state = None
        elif self._state is None:
            self._initialize(value)
        else:
            self._direct_assign(value)

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._trainable = bool(value)
        if self._state is not None:
            self._state.trainable = self._trainable

    def _initialize(self, value: Any) -> None:
        with steppe.init_scope():
            initial = convert_to_tensor(value, self._dtype)
            self._state = steppe.Variable(initial, trainable=self._trainable)

    def _initialize_with_initializer(self, initializer: Callable[..., Any]) -> None:
        with steppe.init_scope():
            self._initialize(initializer(self._shape, dtype=self._dtype))

    def assign(self, value: Any) -> Any:
        """`train_on_batch` sets each metric to 0, which needs none of Keras's checks."""
        is_reset = (
            type(value) is int and value == 0 and not self._shape and not _engine.is_tracing()
        )
        if not is_reset or self._state is None or call_state.of_thread().get("stateless_scope"):
            return super().assign(value)
        self._state.assign(zero := _zero(self._dtype))
        return zero

    def _direct_assign(self, value: Tensor) -> None:
        self.__steppe_variable__().assign(value)
        if self._row_log is not None:
            self._row_log.forget()

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> Tensor:
        return convert_to_tensor(value, dtype)

    def __steppe_tensor__(self) -> Tensor:
        return convert_to_tensor(self)

    def __steppe_variable__(self) -> steppe.Variable:
        if self._state is None:
            raise ValueError(f"The variable {self.path} has not been initialised.")
        return self._state

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.value, dtype=dtype, copy=copy)

    # `array * variable` then reaches __rmul__, and stays differentiable.
    __array_priority__ = 100


_numpy_results.follow(Variable)
_tensorflow_tapes.turn_away(Variable)
