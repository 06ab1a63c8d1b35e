"""The registry. To add a benchmark, write a module that defines `BENCHMARK`, and name it here.

The first line of a module's docstring is its line in the listing. A module imports no engine at
its top, since it must load where that engine is missing.
"""

import importlib

from bench.runner.benchmark import Benchmark

_NAMES = """training survey applications pretrained tf_programs products quantised cores simulator
    rates crowding ranks twins cliffs growth compiling sampling recursions tfp_chains pymc latency
    profiling cpp""".split()
_MODULES = {name: importlib.import_module(f"{__name__}.{name}") for name in _NAMES}

BENCHMARKS: dict[str, Benchmark] = {name: each.BENCHMARK for name, each in _MODULES.items()}
SUMMARIES = {name: each.__doc__.splitlines()[0] for name, each in _MODULES.items()}
