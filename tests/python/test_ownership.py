"""Copies and pickles, and arrays that change after they were handed over."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import steppe
import steppe.numpy as xp


@steppe.function
def doubled(x):
    return 2 * x


def captured_by_a_function(array):
    fn = steppe.function(lambda: xp.asarray(array) * 1)
    return fn()


HANDOVERS = {
    "op": lambda a: xp.abs(a),
    "operator": lambda a: xp.zeros(()) + a,
    "asarray": xp.asarray,
    "view": lambda a: xp.flip(a[::-1]),
    "dlpack": xp.from_dlpack,
    "list": lambda a: xp.stack([a])[0],
    "variable": steppe.Variable,
    "assign": lambda a: steppe.Variable(np.zeros_like(a)).assign(a),
    "argument": lambda a: doubled(a) / 2,
    "returned argument": steppe.function(lambda a: a),
    "capture": captured_by_a_function,
    "scan": lambda a: steppe.scan(lambda carry, _: (carry, None), a, length=1)[0],
    "gradient": steppe.grad(lambda a: xp.sum(a * a) / 2),
}


@pytest.mark.parametrize("size", [3, 300_000])
@pytest.mark.parametrize("name", HANDOVERS)
def test_changing_an_array_afterwards_changes_no_result(name, size):
    array = np.arange(float(size))
    result = HANDOVERS[name](array)
    array[:] = -1
    np.testing.assert_array_equal(result, np.arange(size))


@pytest.mark.parametrize("read", [steppe.Tensor.numpy, np.array, np.from_dlpack])
def test_changing_what_was_read_changes_no_tensor(read):
    x = xp.arange(3.0) + 1
    read(x)[:] = 0
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_are_equal_and_separate(duplicate):
    for x in (xp.arange(3) + 1, xp.zeros((0, 2), "bool"), xp.array(1.5, "bfloat16")):
        assert (duplicate(x).dtype, duplicate(x).shape) == (x.dtype, x.shape)
        assert duplicate(x).tolist() == x.tolist()
    w = steppe.Variable([1.0], trainable=False, name="w").assign_add(1)
    twin = duplicate(w).assign_add(1)
    assert (w.item(), twin.item(), twin.name, twin.trainable) == (2, 3, "w", False)
    for fn in (doubled, steppe.function(abs)):
        assert duplicate(fn)(xp.array(-2)).item() == fn(xp.array(-2)).item()


def test_an_object_with_a_traced_method_and_a_custom_gradient_is_freed():
    class Model:
        def __init__(self):
            self.scale, self.step = 2, steppe.function(self.forward)

        def forward(self, x):
            return steppe.custom_gradient(lambda x: (x, lambda g: self.scale * g))(x)

    model = Model()
    model.step(xp.ones(2))
    alive = weakref.ref(model)
    del model
    for _ in range(3):
        gc.collect()
    assert alive() is None
