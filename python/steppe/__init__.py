"""A deep-learning engine with one fast path: operations record, and reading computes."""

from steppe import config, image, mcmc, nn, numpy, profiler, random
from steppe._control import (
    associative_scan,
    cond,
    fori_loop,
    scan,
    switch,
    vectorized_map,
    while_loop,
)
from steppe._engine import (
    FormatError,
    Tensor,
    TraceError,
    Variable,
    init_scope,
    name_scope,
    stop_gradient,
)
from steppe._export import ExportedFunction, TensorSpec, export, load
from steppe._function import Function, evaluate, function
from steppe._gradients import custom_gradient, grad, jvp, remat, value_and_grad
from steppe._tape import GradientTape
from steppe._untraced import UntracedWarning
from steppe.profiler import profile

__all__ = [
    "ExportedFunction",
    "FormatError",
    "Function",
    "GradientTape",
    "Tensor",
    "TensorSpec",
    "TraceError",
    "UntracedWarning",
    "Variable",
    "associative_scan",
    "cond",
    "config",
    "custom_gradient",
    "evaluate",
    "export",
    "fori_loop",
    "function",
    "grad",
    "image",
    "init_scope",
    "jvp",
    "load",
    "mcmc",
    "name_scope",
    "nn",
    "numpy",
    "profile",
    "profiler",
    "random",
    "remat",
    "scan",
    "stop_gradient",
    "switch",
    "value_and_grad",
    "vectorized_map",
    "while_loop",
]
