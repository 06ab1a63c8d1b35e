"""The functions that steppe.tf makes public."""

import inspect

import steppe.tf as tf

_MODULES = ["math", "nn", "linalg", "random", "image", "debugging"]
# What those modules import for their own use.
_HELPERS = (
    "NamedTuple around as_dtype clip_by_norm for_division module_getattr name_ops next_key op "
    "operands perform tensor"
)


def public_functions():
    """By their path under `tf`."""
    members = dict(vars(tf))
    for module in _MODULES:
        own = vars(getattr(tf, module)).items()
        members |= {f"{module}.{name}": x for name, x in own if name not in _HELPERS.split()}
    public = {path: x for path, x in members.items() if path.rpartition(".")[2][0] != "_"}
    return {path: x for path, x in public.items() if inspect.isfunction(x)}
