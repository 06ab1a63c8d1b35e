"""Process-wide settings, and counts of the work done."""

import sys
from types import ModuleType

from steppe._engine import config as _settings
from steppe._engine.config import *

# The bytes that one program may use. It can be assigned to.
memory_limit: int


class _Config(ModuleType):
    @property
    def memory_limit(self) -> int:
        return _settings.get_memory_limit()

    @memory_limit.setter
    def memory_limit(self, limit: float) -> None:
        _settings.set_memory_limit(int(limit))


sys.modules[__name__].__class__ = _Config
