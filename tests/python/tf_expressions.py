"""Evaluates short programs on steppe.tf or on TensorFlow, and compares what they give.

" ;; " separates a program's statements, and the last is its value.
"""

import warnings

import numpy as np


def _names(tf):
    def gradients(fn, *values):
        xs = [tf.convert_to_tensor(x) for x in values]
        with tf.GradientTape() as tape:
            tape.watch(xs)
            y = fn(*xs)
        return [g if g is None else tf.convert_to_tensor(g) for g in tape.gradient(y, xs)]

    return {
        "tf": tf,
        "np": np,
        "nan": np.nan,
        "inf": np.inf,
        "C": tf.constant,
        "V": tf.Variable,
        "D": tf.data.Dataset,
        "K": tf.keras.backend,
        "KL": tf.keras.layers,
        "L": lambda dataset: list(dataset.as_numpy_iterator()),
        "G": gradients,
        "R": lambda *shape: tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32),
        "M": tf.constant([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]),
        "I": tf.constant([[1, 2, 3], [4, 5, 7]]),
        "E": tf.constant(
            [0.0, -0.0, 1, -1, 0.5, -2.5, 6, 1e-20, 100, -100, np.inf, -np.inf, np.nan]
        ),
        "F": tf.constant([0.0, 1, -1, 0.5, -2.5, 6, 30, -30]),
    }


def outcome(tf, program):
    """Plain data: an array as (dtype, shape, elements), and an error as {"error": text}."""
    *statements, value = program.split(" ;; ")
    names = _names(tf)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for statement in statements:
                exec(statement.replace("\\n", "\n"), names)
            return _plain(tf, eval(value, names))
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _plain(tf, x):
    if isinstance(x, tf.TensorShape):
        return x.as_list()
    if isinstance(x, dict):
        return {"dict": [[key, _plain(tf, x[key])] for key in sorted(x)]}
    if isinstance(x, list | tuple):
        return [_plain(tf, item) for item in x]
    if hasattr(x, "dtype") and hasattr(x, "shape"):
        array = np.asarray(x)
        values = array.astype(float) if "float" in array.dtype.name else array
        return {"dtype": array.dtype.name, "shape": [*array.shape], "all": values.ravel().tolist()}
    return x


def is_error(result):
    return isinstance(result, dict) and "error" in result


def agree(ours, theirs):
    """Any two errors do."""
    if is_error(ours) or is_error(theirs):
        return is_error(ours) and is_error(theirs)
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if not isinstance(ours, dict):
        return ours == theirs
    if "dict" in ours or "dict" in theirs:
        return agree(ours.get("dict"), theirs.get("dict"))
    if (ours["dtype"], ours["shape"]) != (theirs["dtype"], theirs["shape"]):
        return False
    if "float" not in ours["dtype"]:
        return ours["all"] == theirs["all"]
    bound = {"float64": 1e-10, "float32": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}[ours["dtype"]]
    return np.allclose(ours["all"], theirs["all"], bound, bound / 10, equal_nan=True)
