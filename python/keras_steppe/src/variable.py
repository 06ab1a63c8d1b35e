"""Keras variables over the engine's."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from keras.src.backend.common import KerasVariable
from keras.src.backend.common.symbolic_scope import in_symbolic_scope

import steppe
import steppe.numpy as xp
from keras_steppe.src import call_state
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.hooks import after_initializing
from steppe import Tensor, _engine, _numpy_results, _tensorflow_tapes


@functools.cache
def _zero(dtype: str) -> Tensor:
    with steppe.init_scope():
        return xp.zeros((), dtype)


# The variables made under `loading_weights`.
_undrawn: ContextVar[list["Variable"] | None] = ContextVar("undrawn", default=None)


@contextlib.contextmanager
def loading_weights() -> Iterator[None]:
    """Puts off the random initialisation of new variables, since most are about to be loaded.

    A variable that has not been assigned is initialised when it is read, or at the end of the
    block.
    """
    token = _undrawn.set(made := list[Variable]())
    try:
        yield
    finally:
        _undrawn.reset(token)
    for variable in made:
        variable._draw()


def _gives_the_same_later(initializer: Any) -> bool:
    """Whether the initialiser's values depend only on its seed, and not on when it is called."""
    is_builtin = type(initializer).__module__ == "keras.src.initializers.random_initializers"
    return is_builtin and type(initializer.seed) is int


class Variable(KerasVariable):  # type: ignore[misc]
    # None until the variable is initialised, which a stateless scope and `loading_weights` put off.
    _state: steppe.Variable | None = None
    # The initialiser's call, while `loading_weights` puts it off.
    _first_value: Callable[[], Tensor] | None = None
    # The `accumulation.RowLog` of a gradient accumulator. Any plain assignment invalidates it.
    _row_log: Any = None

    @property
    def _value(self) -> Tensor | None:
        if self._state is None:
            if self._first_value is None:
                return None
            if in_symbolic_scope():  # Keras only wants shapes, so nothing is computed.
                return self._first_value()
        return self.__steppe_variable__().value()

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
        self.__dict__.pop("_first_value", None)
        for hook in after_initializing:
            hook(self)

    def _initialize_with_initializer(self, initializer: Callable[..., Any]) -> None:
        if (made := _undrawn.get()) is not None and _gives_the_same_later(initializer):
            self._first_value = functools.partial(copy.copy(initializer), self._shape, self._dtype)
            made.append(self)
            return
        with steppe.init_scope():
            self._initialize(initializer(self._shape, dtype=self._dtype))

    def _draw(self) -> None:
        if self._first_value is not None:
            with steppe.init_scope():
                self._initialize(self._first_value())

    def assign(self, value: Any) -> Any:
        """Has a quick path for `assign(0)`, with which `train_on_batch` resets each metric."""
        is_reset = (
            type(value) is int and value == 0 and not self._shape and not _engine.is_tracing()
        )
        if not is_reset or self._state is None or call_state.of_thread().get("stateless_scope"):
            return super().assign(value)
        self._state.assign(zero := _zero(self._dtype))
        return zero

    def _direct_assign(self, value: Tensor) -> None:
        if self._first_value is not None and not _engine.is_tracing():
            self._initialize(value)
            return
        self.__steppe_variable__().assign(value)
        if self._row_log is not None:
            self._row_log.forget()

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> Tensor:
        return convert_to_tensor(value, dtype)

    def __steppe_tensor__(self) -> Tensor:
        return convert_to_tensor(self)

    def __steppe_variable__(self) -> steppe.Variable:
        if self._state is None:
            self._draw()
        if self._state is None:
            raise ValueError(f"The variable {self.path} has not been initialised.")
        return self._state

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.value, dtype=dtype, copy=copy)

    # `array * variable` then reaches __rmul__, and stays differentiable.
    __array_priority__ = 100


_numpy_results.follow(Variable)
_tensorflow_tapes.turn_away(Variable)
