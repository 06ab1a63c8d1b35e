"""Resizing, warping, filtering and colour spaces, under Keras's names."""

from steppe._engine.image import *
