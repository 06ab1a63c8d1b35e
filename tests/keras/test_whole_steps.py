"""With no decorator too, an error or Ctrl-C leaves whole steps, and undoes nothing finished."""

import itertools
import sys
from functools import partial

import keras
import numpy as np
import pytest

import steppe
import steppe.numpy as xp


def interrupted_at_call(number, work):
    """Presses Ctrl-C as `work` makes its so-manieth Python call. False if it makes fewer."""
    calls = itertools.count()

    def press(frame, event, argument):
        if next(calls) == number:
            raise KeyboardInterrupt

    sys.settrace(press)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.optimizers.SGD(1.0),
        lambda: keras.optimizers.Adam(use_ema=True, weight_decay=0.1),
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0, momentum=0.5)),
    ],
)
def test_ctrl_c_anywhere_in_an_update_applies_none_of_it(make):
    weights, optimizer = [keras.Variable(1.0), keras.Variable(2.0)], make()
    optimizer.build(weights)
    gradients = [keras.ops.array(1.0), keras.ops.array(3.0)]

    def state():
        return [v.numpy().item() for v in weights + optimizer.variables]

    before, number = state(), 0
    while interrupted_at_call(number, lambda: optimizer.apply(gradients, weights)):
        assert state() == before
        assert (xp.ones(1, "float32") * xp.ones(1, "int32")).dtype == "float64"
        number += 7
    assert number > 20
    assert state() != before


def test_ctrl_c_anywhere_in_an_update_leaves_no_scope_open():
    weights, gradients = [keras.Variable(1.0)], [keras.ops.array(1.0)]
    for number in itertools.count():
        optimizer = keras.optimizers.SGD()
        optimizer.build(weights)
        if not interrupted_at_call(number, partial(optimizer.apply, gradients, weights)):
            break
        assert keras.Variable(1.0, name="free").path == "free"
        assert (xp.ones(1, "float32") * xp.ones(1, "int32")).dtype == "float64"
    assert number > 20


def test_a_bad_token_does_not_undo_loaded_weights(tmp_path):
    def make():
        return keras.Sequential([keras.Input((2,), dtype="int32"), keras.layers.Embedding(5, 3)])

    trained, model = make(), make()
    trained.save_weights(tmp_path / "a.weights.h5")
    keras.random.normal((2,))
    model.load_weights(tmp_path / "a.weights.h5")
    with pytest.raises(IndexError):
        np.asarray(model(np.array([[1, 9]])))
    np.testing.assert_array_equal(model.get_weights()[0], trained.get_weights()[0])


def test_a_bad_batch_in_a_plain_loop_is_skipped_whole():
    def train(batches):
        layer = keras.layers.Embedding(5, 3, embeddings_initializer="ones")
        optimizer, skipped = keras.optimizers.Adam(0.1), 0
        for ids in batches:
            try:
                with steppe.GradientTape() as tape:
                    loss = keras.ops.sum(layer(np.array(ids)) ** 2)
                optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
            except IndexError:
                skipped += 1
        return skipped, [v.numpy().tolist() for v in layer.weights + optimizer.variables]

    assert train([[9], [1], [9], [2]]) == (2, train([[1], [2]])[1])
