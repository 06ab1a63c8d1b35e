"""Fourier transforms. A complex signal is a pair of its real and imaginary parts."""

from steppe._engine.fft import *
