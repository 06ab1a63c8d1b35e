"""Random values as pure functions of a key: a uint32 tensor of shape (2,), used for one draw."""

from steppe._engine.random import *
