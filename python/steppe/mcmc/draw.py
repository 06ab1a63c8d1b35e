"""Random draws. Each function takes a key, and then the parameters of its namesake in `logp`.

The axes of `shape` come before those of the parameters.
"""

from steppe._engine.draw import *
