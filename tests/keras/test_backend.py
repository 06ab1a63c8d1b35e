"""Variables, initialisers, shape inference and the other parts below the Trainer."""

import pickle

import keras
import numpy as np
import pytest
from keras import initializers, layers, ops
from reference_cases.common import classes_of, normal
from support import X, Y, assert_close, regressor, work_of

import steppe


def test_a_tape_follows_trainable():
    variable = keras.Variable(2.0)

    def gradient():
        with steppe.GradientTape() as tape:
            y = np.float32(3) * variable * variable
        return tape.gradient(y, variable)

    assert float(gradient()) == 12
    variable.trainable = False
    assert gradient() is None


def test_a_stateless_call_leaves_the_variables_alone():
    layer = layers.BatchNormalization(momentum=0.0)
    layer.build(X.shape)
    _, (mean, _) = layer.stateless_call(
        layer.trainable_variables, layer.non_trainable_variables, X, training=True
    )
    assert_close(mean, X.mean(axis=0))
    assert not layer.moving_mean.numpy().any()


@pytest.mark.parametrize("taken", [True, False])
def test_a_stateless_scope_gets_the_assignments_of_the_branch_taken(taken):
    a, b = keras.Variable(1.0), keras.Variable(2.0)
    with keras.StatelessScope() as scope:
        ops.cond(ops.array(taken), lambda: a.assign_add(b), lambda: b.assign_add(4 * a))
    assert [float(scope.get_current_value(v)) for v in (a, b)] == ([3, 2] if taken else [1, 6])
    assert [float(a), float(b)] == [1, 2]


def test_a_stateless_scope_gets_the_assignments_of_a_loop():
    total = keras.Variable(1.0)
    with keras.StatelessScope() as scope:
        running = ops.map(total.assign_add, ops.array([1.0, 2.0, 3.0]))
    assert np.asarray(running).tolist() == [2, 4, 7]
    assert (float(scope.get_current_value(total)), float(total)) == (7, 1)


def test_what_build_computes_outlives_the_trace_that_called_it():
    class Shift(layers.Layer):
        def build(self, shape):
            self.count = self.add_weight((), "zeros")
            self.count.assign_add(1.0)
            self.offset = self.count * 2

        def call(self, x):
            return x + self.offset

    layer = Shift()
    assert_close(steppe.function(layer)(X), X + 2)
    assert_close(layer(X), X + 2)
    assert float(layer.count) == 1


def test_shapes_are_found_without_running_anything():
    class Windows(layers.Layer):
        def call(self, x):
            return {"pairs": ops.concatenate([x, x], -1)[:, ::2], "best": ops.argmax(x, axis=1)}

    found = {}
    assert not any(work_of(lambda: found.update(Windows()(keras.Input((None, 3))))).values())
    assert (found["pairs"].shape, found["pairs"].dtype) == ((None, None, 6), "float32")
    assert (found["best"].shape, found["best"].dtype) == ((None, 3), "int32")


def test_python_numbers_stay_weak_in_a_traced_function():
    scale = steppe.function(lambda x, by: ops.multiply(x, by))
    assert scale(ops.ones(2, "float16"), 0.5).dtype == "float16"
    assert_close(scale(ops.ones(2, "int32"), 0.25), np.full(2, 0.25, "float32"))


@pytest.mark.parametrize("shape", [(6, 24), (24, 6), (7, 7)])
def test_the_orthogonal_initializer_is_orthogonal(shape):
    matrix = np.asarray(initializers.Orthogonal(gain=2.0)(shape))
    gram = matrix @ matrix.T if shape[0] < shape[1] else matrix.T @ matrix
    assert_close(gram, 4 * np.eye(min(shape), dtype="float32"))


FAN_IN, FAN_OUT = 100, 300
DEVIATIONS = {
    "GlorotNormal": (2 / (FAN_IN + FAN_OUT)) ** 0.5,
    "GlorotUniform": (2 / (FAN_IN + FAN_OUT)) ** 0.5,
    "HeNormal": (2 / FAN_IN) ** 0.5,
    "HeUniform": (2 / FAN_IN) ** 0.5,
    "LecunNormal": FAN_IN**-0.5,
    "LecunUniform": FAN_IN**-0.5,
    "RandomNormal": 0.05,
    "RandomUniform": 0.1 / 12**0.5,
    "TruncatedNormal": 0.05 * 0.8796,
}


@pytest.mark.parametrize("name", DEVIATIONS)
def test_random_initializers_have_their_moments(name):
    initializer = classes_of(initializers, initializers.Initializer)[name](seed=1)
    scaled = np.asarray(initializer((FAN_IN, FAN_OUT))) / DEVIATIONS[name]
    # Five standard errors.
    assert abs(scaled.mean()) < 5 / scaled.size**0.5
    assert abs(scaled.std() - 1) < 5 / (2 * scaled.size) ** 0.5


def test_integer_draws_stay_in_their_ranges():
    assert set(np.asarray(keras.random.randint((200,), 2, 5)).tolist()) == {2, 3, 4}
    assert sorted(np.asarray(keras.random.shuffle(ops.arange(9))).tolist()) == list(range(9))
    logits = np.array([[0, -50, 0], [-50, 0, -50]], "float32")
    draws = np.asarray(keras.random.categorical(logits, 100))
    assert [set(row) for row in draws.tolist()] == [{0, 2}, {1}]


def test_sparsemax_projects_onto_the_simplex():
    found = keras.activations.sparsemax(ops.array([[1.0, 0.5, -1.0], [0.0, 3.0, 0.0]]))
    assert_close(found, np.array([[0.75, 0.25, 0], [0, 1, 0]], "float32"))


def test_cross_entropies_use_the_logits_behind_saturated_probabilities():
    logits = np.array([[60.0, 0.0]], "float32")
    expected = np.array([60.0], "float32")
    assert_close(keras.losses.categorical_crossentropy([[0, 1]], ops.softmax(logits)), expected)
    assert_close(keras.losses.binary_crossentropy([[0]], ops.sigmoid(logits[:, :1])), expected)
    with pytest.warns(UserWarning, match="from_logits=True"):
        loss = ops.sparse_categorical_crossentropy([1], ops.softmax(logits), from_logits=True)
    assert_close(loss, expected)


def test_a_recurrent_layer_is_one_scan_with_its_name_in_the_dump():
    layer = layers.GRU(4, unroll=True, use_cudnn=True, name="reader")

    def dump(length):
        np.asarray(layer(normal(2, length, 3)))
        return steppe.config.last_program()

    dump(3)
    assert len(dump(50).splitlines()) == len(dump(100).splitlines())
    assert "reader" in dump(50)


def test_a_trained_model_can_be_pickled():
    model = regressor("adam")
    model.fit(X, Y, verbose=0)
    copy = pickle.loads(pickle.dumps(model))
    for each in (model, copy):
        each.train_on_batch(X, Y)
    assert_close(copy.get_weights(), model.get_weights())
