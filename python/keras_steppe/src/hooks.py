"""Lists of callbacks through which `steppe.tf` takes part in what the backend does."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

# Each gets a variable that has just been given its first value.
after_initializing: list[Callable[[Any], None]] = []
# Each gets the seed of `keras.utils.set_random_seed`.
after_seeding: list[Callable[[int], None]] = []
# Each gives a context manager to enter around a step that could not be traced.
around_untraced_step: list[Callable[[], AbstractContextManager[None]]] = []
# If any of these returns True, every model runs as with `run_eagerly=True`.
forcing_eager_steps: list[Callable[[], bool]] = []
