"""How many steps an epoch takes, and how many of them go between two batch hooks."""

import math
import warnings

from keras.src.backend import config


class Pace:
    def __init__(self, steps: int | None, steps_per_execution: int) -> None:
        if (limit := config.max_steps_per_epoch()) and limit < (steps or math.inf):
            warnings.warn(f"Limiting steps_per_epoch to {limit}, as Keras is set to.", stacklevel=2)
            steps = limit
        if steps_per_execution < 1:
            raise ValueError(
                f"`steps_per_execution` must be at least 1, not {steps_per_execution}."
            )
        # None for as many as the data has.
        self.steps = int(steps) if steps and steps > 0 else None
        self.steps_per_execution = int(steps_per_execution)

    def whole_executions(self) -> float:
        """The steps to take. As on other backends, only the data's end cuts an execution short."""
        if self.steps is None:
            return math.inf
        return math.ceil(self.steps / self.steps_per_execution) * self.steps_per_execution

    def warn_if_short(self, taken: int) -> None:
        if taken < (self.steps or 1):
            wanted = f" of {self.steps}" if self.steps else ""
            warnings.warn(
                f"Your input ran out of data after {taken}{wanted} steps. A generator can be read "
                "only once, and a data set may need `repeat()`.",
                stacklevel=2,
            )
