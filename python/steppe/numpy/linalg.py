"""Norms and decompositions."""

from steppe._engine.linalg import *
