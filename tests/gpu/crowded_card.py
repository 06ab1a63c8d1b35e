"""Steps on a CUDA card of which another user holds all but a little. It prints what they did."""

import contextlib
import ctypes
import json

import numpy as np

import steppe
import steppe.numpy as xp
from steppe._engine import plan_overrides


@contextlib.contextmanager
def all_taken_but(free_bytes):
    """By a plain allocation, of which steppe knows nothing."""
    cuda = ctypes.CDLL("libcuda.so.1")
    steppe.config.wait_for_device()
    free, total, taken = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_uint64()
    assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(taken), ctypes.c_size_t(free.value - free_bytes)) == 0
    try:
        yield
    finally:
        cuda.cuMemFree_v2(taken)


def classifier(rows, classes):
    """Its step, and its weights. Its logits take 4 * rows * classes bytes."""
    rng = np.random.default_rng(0)
    weights = steppe.Variable(rng.normal(size=(2, classes)).astype("float32"))

    def step(x):
        slope = steppe.grad(lambda w: xp.mean(xp.log(xp.sum(xp.exp(x @ w), axis=1))))
        weights.assign(weights - slope(weights.value()))

    return steppe.function(step), weights, rng.normal(size=(rows, 2)).astype("float32")


def error_of(action):
    try:
        action()
    except MemoryError as error:
        return str(error)


def main(rows, classes):
    logits = 4 * rows * classes
    found = {}
    with steppe.device("cpu"):
        step, weights, x = classifier(rows, classes)
        step(x)
        expected = np.asarray(weights.value())

    for name in ("planned before", "planned after"):
        step, weights, x = classifier(rows, classes)
        if name == "planned before":
            found["roomy peak"] = step.peak_bytes(x) / logits
        with all_taken_but(logits // 2 if name == "planned before" else logits // 8):
            step(x)
            found[name] = {"peak": step.peak_bytes(x) / logits}
        found[name]["error"] = float(np.abs(np.asarray(weights.value()) - expected).max())

    with all_taken_but(logits // 8):
        count = steppe.Variable(0)
        too_large = steppe.function(lambda x: (count.assign(count + 1), xp.tile(x, (1, classes))))
        found |= {"refusal": error_of(lambda: too_large(x)), "count": int(count.value())}

        large = steppe.Variable(np.zeros(logits, "int8"))
        found["eager refusal"] = error_of(lambda: large.assign(large * large + 1))

        # Together they are several times what is free.
        filled = steppe.function(lambda value: xp.zeros(logits // 32, "int32") + value)
        values = [filled(np.int32(i)) for i in range(16)]
        found["sums"] = [float(xp.mean(value)) for value in values]
    print(json.dumps(found))


if __name__ == "__main__":
    # A product is cut into blocks from 1 MB on, and not from 256 MB.
    plan_overrides.begin(4096, False)
    main(rows=1024, classes=256)
