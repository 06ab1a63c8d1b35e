"""Handles names that steppe.tf lacks: they come from TensorFlow, or raise an error with advice."""

import difflib
import functools
import importlib.abc
import importlib.util
import re
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import keras

import steppe.numpy as xp
from steppe import _tensorflow
from steppe.tf._callers import PublicModule

_ADVICE = {
    name: advice
    for names, advice in {
        "Session Graph GraphDef placeholder get_variable variable_scope contrib estimator "
        "global_variables_initializer get_default_graph reset_default_graph get_session": (
            "write the program in TensorFlow 2's style, with `tf.function` and `tf.GradientTape`"
        ),
        "gradients": "compute the result under a `tf.GradientTape`, and ask that",
        "lite": 'use `model.export(path, format="onnx")`, or `model.save` and convert that',
        "tpu": "use `tf.distribute.MirroredStrategy`: steppe does not run on TPUs",
        "feature_column": "use Keras's preprocessing layers",
        "DynamicLossScale FixedLossScale enable_mixed_precision_graph_rewrite": (
            "use `tf.keras.mixed_precision.LossScaleOptimizer` with `set_global_policy`"
        ),
    }.items()
    for name in names.split()
}
# Names in these modules never come from TensorFlow: they would act on its runtime, and have no
# effect on the model.
_NO_FALLBACK = re.compile(
    r"steppe\.tf\.((python\.)?keras|autodiff|autograph|config|distribute|profiler|saved_model|"
    r"summary|test|tpu|compat\.v1|train(?!\.(\w*Example|Feature\w*|\w+List)$))\."
)
_FOR_DATA = re.compile(r"steppe\.tf\.(audio|data|io|lookup|ragged|sets|strings|train)\b")
_INSTALL = "install TensorFlow, which then does this (pip install tensorflow-cpu)"
_GENERAL = "compose it from `keras.ops` or `steppe.numpy`, which take the same tensors"


def refuse(owner: str, name: str, known: Iterable[str], otherwise: str = _GENERAL) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(f"{owner} has no attribute {name!r}")
    advice = _ADVICE.get(name) or _namesake(name) or _near_miss(owner, name, known) or otherwise
    raise AttributeError(f"{owner} has no `{name}`: {advice}.")


def module_getattr(module: str, otherwise: str = _GENERAL) -> Callable[[str], Any]:
    """Makes a module a `PublicModule`, and returns its `__getattr__`.

    The module poses as a package, so that importing a missing submodule reaches `_Adviser`.
    """
    sys.modules[module].__class__ = PublicModule

    def look_up(name: str) -> Any:
        if name == "__path__":
            return []
        path, known = f"{module}.{name}", vars(sys.modules[module])
        if name[0] == "_" or name in _ADVICE or _NO_FALLBACK.match(path):
            refuse(module, name, known, otherwise)
        if _tensorflow.is_installed():
            found = _tensorflows(path)
            return refuse(module, name, known, otherwise) if found is None else found
        if _FOR_DATA.match(path):
            raise AttributeError(f"{module} has no `{name}`: {_INSTALL}.")
        try:
            refuse(module, name, known, otherwise)
        except AttributeError as error:
            raise AttributeError(f"{error} Where no gradient is needed, {_INSTALL}.") from None

    return look_up


@functools.cache
def _tensorflows(path: str) -> Any:
    from steppe.tf import _fallback

    found = _fallback.counterpart(path)
    if isinstance(found, types.ModuleType):
        return namespace(path)
    return _fallback.wrapped(found, path.removeprefix("steppe."))


def namespace(name: str, otherwise: str = _GENERAL, /, **members: Any) -> Any:
    """An importable module of these members."""
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members, __getattr__=module_getattr(name, otherwise))
    return module


class _Adviser:
    """The last import finder. It keeps the advice, which an import statement would drop."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        if not name.startswith("steppe.tf."):
            return None
        parent, _, member = name.rpartition(".")
        try:
            getattr(sys.modules[parent], member)
        except AttributeError as error:
            raise ImportError(str(error)) from None
        # The lookup may have made a module that stands for one of TensorFlow's.
        return importlib.util.spec_from_loader(name, _Made()) if name in sys.modules else None


class _Made(importlib.abc.Loader):
    def create_module(self, spec: Any) -> Any:
        return sys.modules[spec.name]

    def exec_module(self, module: Any) -> None:
        """The module is complete already."""


sys.meta_path.append(_Adviser)


def _namesake(name: str) -> str | None:
    tf = sys.modules["steppe.tf"]
    places = {f"tf.{part}": vars(tf).get(part) for part in ("math", "nn", "linalg", "random")}
    places |= {"keras.ops": keras.ops, "keras.ops.image": keras.ops.image}
    places |= {"keras.random": keras.random, "steppe.numpy": xp, "steppe.numpy.linalg": xp.linalg}
    found = (path for path, module in places.items() if module and name in vars(module))
    return next((f"use `{path}.{name}`" for path in found), None)


def _near_miss(owner: str, name: str, known: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(name, [k for k in known if k[0] != "_"], n=1, cutoff=0.85)
    return f"the nearest name is `{owner}.{close[0]}`" if close else None
