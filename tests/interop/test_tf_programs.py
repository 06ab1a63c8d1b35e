"""Data sets, printing and a training loop: the same code on steppe.tf and on TensorFlow."""

import numpy as np
import pytest
import tensorflow

import steppe.tf
from tf_seed_programs import PROGRAMS

FRAMEWORKS = (steppe.tf, tensorflow)


def pairs():
    for n in range(5):
        yield {"a": [n, n], "b": n / 2}, n % 2 == 0


@pytest.mark.parametrize(
    "pipeline",
    [
        "D.from_tensor_slices(([[1, 2], [3, 4], [5, 6]], {'y': np.arange(3.0)})).batch(2)",
        "D.from_tensor_slices([0.5, 1.5, 2.5]).repeat(3).batch(4, drop_remainder=True)",
        "D.from_tensor_slices(np.uint8(np.arange(150))).map(lambda x: [x / 255, 1]).batch(70)",
        "D.from_tensor_slices(([1, 2], [3, 4])).map(lambda a, b: {'s': [a, b]}).prefetch(1)",
        "D.from_tensors([1, 2]).repeat().take(3)",
        "D.range(2, 20, 3).skip(2).enumerate(5).cache()",
        "D.range(10).batch(4).unbatch().filter(lambda x: x % 3 == 0)",
        "D.range(5).take(-1).skip(9).repeat()",
        "D.range(5).take(9).repeat(0)",
        "D.zip((D.range(3), D.range(9).repeat().batch(2)))",
        "D.from_generator(pairs, ({'a': tf.int32, 'b': tf.float64}, tf.bool)).batch(3)",
        "D.from_generator(range, tf.int8, (), args=[3]).repeat().take(5)",
        "D.from_generator(lambda: [[1], [2, 3]], output_signature=tf.TensorSpec([None])).take(7)",
    ],
)
def test_data_sets(pipeline):
    seen = []
    for tf in FRAMEWORKS:
        dataset = eval(pipeline, {"tf": tf, "D": tf.data.Dataset, "np": np, "pairs": pairs})
        elements = [
            tf.nest.map_structure(lambda x: (x.numpy().tolist(), x.dtype.name), element)
            for element in dataset
        ]
        seen.append((elements, int(dataset.cardinality())))
    assert seen[0] == seen[1]


@pytest.mark.parametrize("global_seed", [None, 1])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_tensorflow_pairs_the_seeds_that_steppe_must(program, global_seed):
    tensorflow.random.set_seed(global_seed)
    program(tensorflow)


def test_printing(capfd):
    texts = []
    for tf in FRAMEWORKS:
        capfd.readouterr()
        tf.print("loss", tf.constant(0.25), 3, tf.range(10), tf.ones([2, 2]), tf.Variable(-1.5))
        tf.print(tf.range(8), [tf.constant(1), "a"], sep="; ", summarize=-1, end="!\n")
        texts.append(capfd.readouterr().err)
    assert texts[0] == texts[1]


def trained(tf, dtype):
    """A loop with AutoGraph's branches and loops, a custom gradient and a Jacobian's penalty."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 3)), rng.integers(2, size=40)

    @tf.custom_gradient
    def damped(x):
        return tf.identity(x), lambda upstream: tf.clip_by_value(upstream, -0.01, 0.01)

    class Network(tf.Module):
        def __init__(self):
            self.weights = [tf.Variable(rng.normal(size=s), dtype=dtype) for s in ((3, 5), (5, 2))]

        def __call__(self, x):
            return damped(tf.recompute_grad(tf.tanh)(x @ self.weights[0])) @ self.weights[1]

    network, steps = Network(), tf.Variable(0, trainable=False)

    @tf.function(input_signature=[tf.TensorSpec([None, 3], dtype), tf.TensorSpec([None], tf.int64)])
    def step(x, y):
        with tf.GradientTape() as tape, tf.device("/CPU:0"), tf.name_scope("loss"):
            with tf.GradientTape() as inner:
                inner.watch(x)
                squashed = tf.sigmoid(x @ network.weights[0])
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, network(x)))
            loss += tf.reduce_mean(inner.batch_jacobian(squashed, x) ** 2)
        rate = tf.constant(0.5, dtype)
        for _ in tf.range(steps // 3):
            rate /= 2
        gradients = tape.gradient(loss, network.trainable_variables)
        if steps % 4 != 3:
            for weight, gradient in zip(network.trainable_variables, gradients):  # noqa: B905
                weight.assign_sub(rate * gradient)
        steps.assign_add(1)
        return loss

    dataset = tf.data.Dataset.from_tensor_slices((tf.constant(x, dtype), y)).batch(16).repeat(3)
    return np.array([step(*batch).numpy() for batch in dataset])


@pytest.mark.filterwarnings("ignore::steppe.UntracedWarning")
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_a_training_loop(dtype, tolerance):
    ours, theirs = (trained(tf, dtype) for tf in FRAMEWORKS)
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours, theirs, rtol=tolerance)
