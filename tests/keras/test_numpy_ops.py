"""What `keras.ops.numpy` and `keras.random` do beyond agreeing with JAX on ordinary input."""

import inspect

import keras
import numpy as np
import pytest
from keras import ops

import steppe
from keras_steppe import src as backend


@pytest.mark.parametrize(
    ("public", "own"), [(ops.numpy, backend.ops.numpy), (keras.random, backend.random)]
)
def test_every_function_is_there_with_the_arguments_of_keras(public, own):
    functions = {f.__name__: f for _, f in inspect.getmembers(public, inspect.isfunction)}
    # Keras subscripts the tensor itself.
    functions.pop("get_item", None)
    assert len(functions) >= 10
    for name, function in functions.items():
        expected = inspect.signature(function).parameters.values()
        found = inspect.signature(getattr(own, name)).parameters.values()
        assert [(p.name, p.default) for p in found] == [(p.name, p.default) for p in expected], name


def test_an_integer_beyond_the_dtype_counts_by_its_value():
    labels = ops.array([0, 255], "uint8")
    assert ops.not_equal(labels, -1).tolist() == [True, True]
    assert ops.less(300, labels).tolist() == [False, False]
    assert ops.clip(labels, -1, 300).tolist() == [0, 255]


def test_lists_that_no_tensor_can_hold_are_refused():
    with pytest.raises(OverflowError, match="too large"):
        ops.array([2**70])
    with pytest.raises(TypeError, match="Strings cannot become float32"):
        ops.array(["word"], "float32")


def test_the_diagonal_may_be_traced():
    matrices = steppe.function(lambda k: [ops.eye(2, 3, k), ops.tri(3, k=k)])
    for k in (-1, 1):
        eye, tri = matrices(ops.array(k))
        assert (eye.tolist(), tri.tolist()) == (np.eye(2, 3, k).tolist(), np.tri(3, k=k).tolist())


def test_vectorize_passes_excluded_arguments_on():
    scaled = ops.vectorize(lambda a, word, b: a * len(word) + b, excluded={1})
    assert scaled(np.array([[1], [2]]), "abc", np.array([0, 10])).tolist() == [[3, 13], [6, 16]]


def test_a_traced_step_draws_afresh_and_learns_a_concentration():
    alpha, seed = keras.Variable(1.0), keras.random.SeedGenerator(0)

    @steppe.function
    def step():
        with steppe.GradientTape() as tape:
            draws = keras.random.gamma((500,), alpha, seed=seed)
            loss = ops.square(ops.mean(draws) - 4)
        alpha.assign_sub(0.2 * tape.gradient(loss, alpha))
        return keras.random.binomial((8,), 1000, 0.5, seed=seed)

    assert len({tuple(step().tolist()) for _ in range(15)}) == 15
    assert float(alpha) == pytest.approx(4, abs=0.2)
