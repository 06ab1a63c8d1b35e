"""Process-wide settings, and counts of the work done."""

from steppe._engine.config import *
