"""Where `steppe.tf` takes part in what the backend does."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

# Each gets a variable that has just been given its first value.
after_initializing: list[Callable[[Any], None]] = []
# Each gets the seed of `keras.utils.set_random_seed`.
after_seeding: list[Callable[[int], None]] = []
# For a step that was meant to be traced, but cannot be.
around_untraced_step: list[Callable[[], AbstractContextManager[None]]] = []
# If one gives True, every model runs as with `run_eagerly=True`.
forcing_eager_steps: list[Callable[[], bool]] = []
