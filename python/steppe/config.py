"""Process-wide settings, and counts of the work done."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from steppe._engine import config as _settings
from steppe._engine.config import *

# The bytes that one program may use. It can be assigned to.
memory_limit: int
# Whether a NaN or an infinity raises FloatingPointError, naming its op. It can be assigned to.
check_numerics: bool
# Whether an NVIDIA card may round the operands of float32 products to TF32. It can be assigned to.
allow_tf32: bool


class _Config(ModuleType):
    def __reduce__(self) -> tuple[Callable[[str], ModuleType], tuple[str]]:
        """cloudpickle sends the modules that a function names, but knows only plain ones."""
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
