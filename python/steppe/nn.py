"""Activations, losses, normalisation, convolution, pooling, patches and CTC, by Keras's names."""

from steppe._engine.nn import *
from steppe._engine.xp import one_hot as one_hot
from steppe._engine.xp import tanh as tanh
