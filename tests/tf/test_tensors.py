import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import steppe
import steppe.tf as tf


def test_a_layers_result_has_tensorflows_attributes():
    layer = tf.keras.layers.Dense(4)
    y = layer(np.ones((2, 3)))
    assert isinstance(y, tf.Tensor) and tf.is_tensor(y) and not tf.is_tensor(np.ones(2))
    assert (y.shape.as_list(), y.get_shape().rank, y.shape[1:].num_elements()) == ([2, 4], 2, 4)
    assert y.shape == [2, 4] and y.shape == (2, 4) and y.shape != [2]
    assert y.shape[:1] + [5] == tf.TensorShape([2, 5]) and [1] + y.shape == [1, 2, 4]  # noqa: RUF005
    assert layer.kernel.shape.as_list() == [3, 4]
    assert y.dtype == tf.float32 and tf.float32 == y.dtype and layer.kernel.dtype == tf.float32
    assert y.dtype != tf.float64 and y.dtype in (tf.float16, tf.float32)
    assert type(tf.reduce_sum(y).numpy()) is np.float32 and type(y.numpy()) is np.ndarray
    y.set_shape([None, 4])
    with pytest.raises(ValueError, match="not compatible"):
        y.set_shape([None, 5])


def test_the_inputs_of_a_layer_have_tensorflows_attributes():
    class Scale(tf.keras.layers.Layer):
        def call(self, x):
            return x * x.shape.as_list()[-1] if x.dtype.is_floating else x

    model = tf.keras.Sequential([tf.keras.Input((2,)), Scale()])
    assert model.predict(np.ones((1, 2)), verbose=0).tolist() == [[2, 2]]


def test_dtypes():
    assert (tf.uint8.max, tf.float16.min, tf.int64.size) == (255, -65504, 8)
    assert tf.as_dtype(np.ones(1).dtype) is tf.double and tf.as_dtype(float) is tf.float32
    assert tf.bfloat16.is_floating and tf.uint8.is_integer and not tf.bool.is_integer
    assert tf.float32 == np.float32 and tf.int32.as_numpy_dtype is np.int32
    assert pickle.loads(pickle.dumps(tf.half)) == copy.deepcopy(tf.float16)
    assert tf.keras.layers.Dense(1, dtype=tf.float64).get_config()["dtype"]["config"] == {
        "name": "float64"
    }


def test_arrays_take_a_tensors_dtype_on_every_thread():
    def product():
        return (np.ones(2) * tf.ones(2) / np.sqrt(2)).dtype

    assert product() == ThreadPoolExecutor(1).submit(product).result() == tf.float32
    assert steppe.numpy.add(tf.ones(2), np.ones(2)).dtype == tf.float64


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tf.constant(1j), TypeError, "booleans, integers or floats"),
        (lambda: tf.constant(None), ValueError, "None"),
        (lambda: tf.constant(1.5, tf.int32), TypeError, "tf.cast"),
        (lambda: tf.convert_to_tensor(tf.ones(1), tf.int32), ValueError, "tf.cast"),
        (lambda: tf.split(tf.ones(5), [2, 2]), ValueError, r"split: .* add up to 5"),
        (lambda: tf.matmul(tf.ones(2), tf.ones((2, 2))), ValueError, "matmul: takes matrices"),
        (lambda: tf.tile(tf.ones((2, 2)), [2]), ValueError, "tile: 1 multiples"),
        (lambda: tf.random.uniform([1], dtype=tf.int32), ValueError, "maxval"),
        (lambda: tf.gather([1, 2], 2).numpy(), IndexError, "2"),
        (lambda: tf.square(tf.keras.Input((2,))), ValueError, "Lambda"),
        (lambda: tf.Variable([1, 2]).assign([0.5, 1]), TypeError, "assign: .* int32"),
        (lambda: tf.Variable([1.0]).assign([1.0, 2.0]), ValueError, "shape"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_reading_a_shape_runs_no_program():
    before = steppe.config.counters().programs_run
    rows, columns = tf.shape(tf.ones((2, 3)))
    assert tf.zeros([columns, tf.shape(tf.ones(5))[0], rows]).shape == (3, 5, 2)
    assert steppe.config.counters().programs_run == before


def test_variables():
    v = tf.Variable([1.0, 2.0], name="scope/v")
    assert (v.dtype, tf.Variable(0).dtype, tf.Variable(np.ones(1)).dtype) == (
        "float32",
        "int32",
        "float64",
    )
    assert v.dtype.is_floating and v.trainable and not tf.Variable(1.0, trainable=False).trainable
    assert v.assign_add([1, 1]).assign_sub(np.array([0.5, 0.5])).numpy().tolist() == [1.5, 2.5]
    v[1].assign(4)
    assert [float(x) for x in v] == (2 * v - v).numpy().tolist() == [1.5, 4]
    assert {v.ref(): 1}[v.ref()] == 1 and v.ref().deref() is v
    with pytest.raises(RuntimeError, match="assign_add"):
        v += 1

    for twin in (copy.deepcopy(v), pickle.loads(pickle.dumps(v))):
        assert twin.assign_add([1, 1]).numpy().tolist() == (v + 1).numpy().tolist() == [2.5, 5]

    count = tf.Variable(3)
    assert count and list(range(count)) == [0, 1, 2] and f"{count:02}" == "03"
    fine = tf.Variable(1.0, dtype=tf.float64)
    assert (fine + np.float64(1e-12)).numpy() == fine.assign_add(1e-12).numpy() == 1 + 1e-12


def test_optimizers_and_layers_take_variables():
    class Scale(tf.keras.layers.Layer):
        def build(self, input_shape):
            self.factor = tf.Variable(tf.ones(input_shape[-1]), constraint=tf.nn.relu)

        def call(self, x):
            return x * self.factor

    model = tf.keras.Sequential([tf.keras.Input((2,)), Scale()])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(tf.constant([[1.0, 4.0]])))
    (factor,) = tape.watched_variables()
    assert factor is model.trainable_variables[0]
    tf.optimizers.SGD(0.5).apply_gradients([(tape.gradient(loss, factor), factor)])
    assert factor.numpy().tolist() == [0.5, 0]


def test_modules_find_their_variables():
    class Part(tf.Module):
        def __init__(self, **members):
            super().__init__()
            vars(self).update(members)

    a, b, frozen = tf.Variable(1.0), tf.Variable(2.0), tf.Variable(0, trainable=False)
    dense = tf.keras.layers.Dense(1, use_bias=False)
    dense.build((1, 1))
    whole = Part(a=a, parts=[Part(b={"key": b}, shared=a), Part(dense=dense)], step=frozen)
    whole.parts[0].parent = whole
    assert [id(v) for v in whole.trainable_variables] == [id(a), id(b), id(dense.kernel)]
    assert (len(whole.variables), len(whole.submodules)) == (4, 2)


def test_identity_is_a_source_of_its_own():
    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        twin = tf.identity(x)
        y = twin * x * x
    assert [float(g) for g in tape.gradient(y, [twin, x])] == [4, 12]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_jacobians(wrap):
    w, unused = tf.Variable([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]), tf.Variable(1.0)

    def jacobians(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as first, tf.GradientTape() as second:
                first.watch(x)
                second.watch(x)
                y = tf.square(x) @ w
            by_row = second.batch_jacobian(y, x)
        return first.jacobian(y, [x, unused]), by_row, outer.gradient(by_row, x)

    x = np.float32([[1, 2], [3, 4]])
    (whole, none), by_row, slope = wrap(jacobians)(tf.constant(x))
    expected = 2 * x[:, None, :] * w.numpy().T
    np.testing.assert_allclose(by_row, expected)
    np.testing.assert_allclose(whole, np.einsum("ijk,il->ijlk", expected, np.eye(2)))
    np.testing.assert_allclose(slope, [[12, 30]] * 2)
    assert none is None
