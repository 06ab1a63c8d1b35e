"""Loops and decompositions inside Keras's scopes and steps."""

import keras
import numpy as np
import pytest
from keras import ops

import steppe


class Equilibrium(keras.layers.Layer):
    """Iterates to a fixed point, and whitens that."""

    def build(self, shape):
        self.kernel = self.add_weight((3, 3), keras.initializers.RandomNormal(stddev=0.2, seed=0))
        self.steps = self.add_weight((), "zeros", "int32", trainable=False)

    def call(self, x):
        def step(y, change):
            self.steps.assign_add(1)
            following = ops.tanh(y @ self.kernel + x)
            return following, ops.max(ops.abs(following - y))

        y, _ = ops.while_loop(lambda y, change: change > 1e-4, step, (x, 1.0), 40)
        factor = ops.cholesky(ops.transpose(y) @ y / 8 + ops.eye(3))
        return ops.transpose(ops.solve_triangular(factor, ops.transpose(y), lower=True))


def test_fit_differentiates_a_while_loop_as_eager_steps_do():
    x = np.random.default_rng(0).normal(size=(16, 3)).astype("float32")
    runs = []
    for eagerly in (False, True):
        layer = Equilibrium()
        model = keras.Sequential([keras.Input((3,)), layer])
        model.compile(keras.optimizers.SGD(0.5), "mse", run_eagerly=eagerly)
        assert int(layer.steps) == 0
        losses = model.fit(x, x[:, ::-1], 8, 3, verbose=0, shuffle=False).history["loss"]
        assert losses[-1] < losses[0]
        assert 6 < int(layer.steps) < 6 * 40
        runs.append([*losses, int(layer.steps)])
    np.testing.assert_allclose(*runs, 1e-5)


def test_a_stateless_scope_gets_the_assignments_of_a_recurrent_cell():
    class Counting(keras.Layer):
        state_size = 1

        def build(self, shape):
            self.steps = self.add_weight(shape=(), initializer="zeros", trainable=False)

        def call(self, x, states):
            output = states[0] + x * self.steps.assign_add(1)
            return output, [output]

    layer = keras.layers.RNN(Counting())
    layer.build((2, 3, 1))
    output, (steps,) = layer.stateless_call([], [ops.zeros(())], ops.ones((2, 3, 1)))
    assert (output.tolist(), float(steps), float(layer.cell.steps)) == ([[6], [6]], 3, 0)


def test_a_stateless_scope_gets_the_assignments_of_loops():
    total = keras.Variable(0, dtype="int32")
    with keras.StatelessScope() as scope:
        ops.while_loop(lambda i: total < 5, lambda i: (total.assign_add(2), i + 1)[1], 0)
        ops.fori_loop(0, 3, lambda i, x: (total.assign_add(i), x)[1], 0.0)
        ops.switch(1, [lambda: None, lambda: (total.assign_add(100), None)[1]])
    assert (int(scope.get_current_value(total)), int(total)) == (109, 0)


def test_numbers_in_a_carry_take_the_dtypes_of_keras():
    half = ops.ones((), "float16")
    count, total = ops.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x + half * i), (0, 0))
    assert (count.dtype, total.dtype, float(total)) == ("int32", "float16", 3)


@pytest.mark.parametrize(
    ("op", "message"), [(ops.cholesky, "not positive definite"), (ops.eig, "complex eigenvalues")]
)
def test_a_decomposition_without_an_answer_raises_or_in_a_trace_gives_nan(op, message):
    turn = np.float32([[0, -1], [1, 0]])
    with pytest.raises(ValueError, match=message):
        op(turn)
    assert np.isnan(np.asarray(steppe.function(op)(turn)[0])).all()
