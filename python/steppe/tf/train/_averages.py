"""Moving averages of variables."""

from collections.abc import Iterable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe.tf._conversion import tensor
from steppe.tf._variable import Variable


class ExponentialMovingAverage:
    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        """`zero_debias` is for the averages of tensors, which TensorFlow 2 does not take."""
        self._decay, self._num_updates, self.name = decay, num_updates, name
        self._averages: dict[int, tuple[Any, Variable]] = {}

    def apply(self, var_list: Iterable[Any]) -> None:
        """An average starts from its variable's value."""
        decay = tensor(self._decay, "float32")
        if self._num_updates is not None:
            count = xp.astype(tensor(self._num_updates), "float32")
            decay = xp.minimum(decay, (1 + count) / (10 + count))
        for variable in var_list:
            if id(variable) not in self._averages:
                with steppe.init_scope():
                    made = Variable(tensor(variable), trainable=False)
                self._averages[id(variable)] = variable, made
            average = self._averages[id(variable)][1]
            change = tensor(average) - tensor(variable)
            average.assign_sub(change * xp.astype(1 - decay, change.dtype))

    def average(self, var: Any) -> Variable | None:
        return self._averages[id(var)][1] if id(var) in self._averages else None
