"""Process-wide settings, and counts of the work done.

These attributes can be read and assigned:

- `memory_limit`: the bytes that one program may use.
- `check_numerics`: whether a NaN or an infinity raises FloatingPointError, naming its op.
- `allow_tf32`: whether an NVIDIA card may round the operands of float32 products to TF32.
"""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from steppe._engine import config as _settings
from steppe._engine.config import *

# These are properties of `_Config`, declared here for type checkers.
memory_limit: int
check_numerics: bool
allow_tf32: bool


class _Config(ModuleType):
    def __reduce__(self) -> tuple[Callable[[str], ModuleType], tuple[str]]:
        """cloudpickle pickles the modules that a function uses, but not subclasses of module."""
        return importlib.import_module, (self.__name__,)

    @property
    def memory_limit(self) -> int:
        return _settings.get_memory_limit()

    @memory_limit.setter
    def memory_limit(self, limit: float) -> None:
        _settings.set_memory_limit(int(limit))

    @property
    def check_numerics(self) -> bool:
        return _settings.get_check_numerics()

    @check_numerics.setter
    def check_numerics(self, on: bool) -> None:
        _settings.set_check_numerics(on)

    @property
    def allow_tf32(self) -> bool:
        return _settings.get_allow_tf32()

    @allow_tf32.setter
    def allow_tf32(self, on: bool) -> None:
        _settings.set_allow_tf32(on)


sys.modules[__name__].__class__ = _Config
