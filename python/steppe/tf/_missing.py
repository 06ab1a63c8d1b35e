"""Tells the user of a name that this package lacks what to use instead."""

import difflib
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import keras

import steppe.numpy as xp
from steppe.tf._callers import PublicModule

_SAVE = "use `model.save`, `model.save_weights` or `keras.callbacks.ModelCheckpoint`"
_READ = "read and decode the data in Python, and pass it to `tf.data.Dataset.from_generator`"
_IN_GENERATOR = "do this in a Python generator, and pass it to `tf.data.Dataset.from_generator`"
_ADVICE = {
    name: advice
    for names, advice in {
        "Session Graph GraphDef placeholder v1 get_variable variable_scope contrib estimator "
        "global_variables_initializer get_default_graph reset_default_graph get_session": (
            "write the program in TensorFlow 2's style, with `tf.function` and `tf.GradientTape`"
        ),
        "gradients hessians autodiff": "use `tf.GradientTape`, `steppe.grad` or `steppe.jvp`",
        "saved_model lite get_concrete_function": _SAVE,
        "profiler": "use `steppe.config.last_program()` and `steppe.config.counters()`",
        "tpu": "use `tf.distribute.MirroredStrategy`: steppe does not run on TPUs",
        "string strings lookup as_string": "turn text into integer ids in Python first",
        "io audio TFRecordDataset TextLineDataset list_files": _READ,
        "flat_map interleave window padded_batch apply concatenate bucket_by_sequence_length": (
            _IN_GENERATOR
        ),
        "element_spec": "write out the `tf.TensorSpec`s, or look at `next(iter(dataset))`",
        "sparse SparseTensor IndexedSlices": "use dense tensors, with `tf.gather` for look-ups",
        "ragged RaggedTensor": "pad the rows, and mask them with `tf.sequence_mask`",
        "complex complex64 complex128 real imag conj signal": (
            "keep the real and imaginary parts apart, as `keras.ops.fft` and `keras.ops.stft` do"
        ),
        "random_normal_initializer random_uniform_initializer": (
            "use `tf.keras.initializers.RandomNormal` or `RandomUniform`, a new one for each weight"
        ),
        "feature_column": "use Keras's preprocessing layers",
        "group no_op": "leave it out: ops take effect in the program's order",
        "get_logger autograph": "leave it out: steppe logs nothing, and rewrites no source code",
        "numpy": "use `steppe.numpy`",
        "Generator": "use `tf.random.set_seed`, `keras.random.SeedGenerator` or `steppe.random`",
        "DynamicLossScale FixedLossScale enable_mixed_precision_graph_rewrite": (
            "use `tf.keras.mixed_precision.LossScaleOptimizer` with `set_global_policy`"
        ),
    }.items()
    for name in names.split()
}
_GENERAL = "compose it from `keras.ops` or `steppe.numpy`, which take the same tensors"


def refuse(owner: str, name: str, known: Iterable[str], otherwise: str = _GENERAL) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(f"{owner} has no attribute {name!r}")
    advice = _ADVICE.get(name) or _namesake(name) or _near_miss(owner, name, known) or otherwise
    raise AttributeError(f"{owner} has no `{name}`: {advice}.")


def module_getattr(module: str, otherwise: str = _GENERAL) -> Callable[[str], Any]:
    """Makes a module public, and gives its `__getattr__`.

    The module passes for a package, so that `_Adviser` is asked.
    """
    sys.modules[module].__class__ = PublicModule

    def look_up(name: str) -> Any:
        if name == "__path__":
            return []
        refuse(module, name, vars(sys.modules[module]), otherwise)

    return look_up


def namespace(name: str, otherwise: str = _GENERAL, /, **members: Any) -> Any:
    """An importable module of these members."""
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members, __getattr__=module_getattr(name, otherwise))
    return module


class _Adviser:
    """The last finder. An import statement would drop the text of the AttributeError."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith("steppe.tf."):
            parent, _, member = name.rpartition(".")
            try:
                getattr(sys.modules[parent], member)
            except AttributeError as error:
                raise ImportError(str(error)) from None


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
