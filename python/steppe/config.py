"""Process-wide settings, and counts of the work done."""

import sys
from types import ModuleType

from steppe._engine import config as _settings
from steppe._engine.config import *

# The bytes that one program may use. It can be assigned to.
memory_limit: int
# Whether a NaN or an infinity raises FloatingPointError, naming its op. It can be assigned to.
check_numerics: bool


class _Config(ModuleType):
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


sys.modules[__name__].__class__ = _Config
