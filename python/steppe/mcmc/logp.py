"""Normalised log densities. Each takes the value first, and gives one term for each event."""

from steppe._engine.logp import *
