"""Norms, decompositions and solvers."""

from steppe._engine.linalg import *
