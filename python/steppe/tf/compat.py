"""`tf.compat.v2` is `tf` itself."""

import sys

from steppe.tf._missing import module_getattr

__getattr__ = module_getattr(__name__)

v2 = sys.modules["steppe.tf"]
