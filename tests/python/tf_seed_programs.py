"""Programs with random ops that share a seed. Each must pass on steppe.tf and on TensorFlow."""

import numpy as np

PROGRAMS = []
IMAGES = np.random.default_rng(0).integers(256, size=(100, 4, 4, 3)).astype("float32")
MASKS = IMAGES[..., :1].astype("uint8")


def program(fn):
    PROGRAMS.append(fn)
    return fn


def augment(tf, x):
    x = tf.image.random_flip_left_right(x, seed=1)
    x = tf.image.random_flip_up_down(x, seed=2)
    return tf.image.random_crop(x, [3, 2, x.shape[-1]], seed=3)


def assert_aligned(pairs):
    images, masks = (np.array(side) for side in zip(*pairs, strict=True))
    np.testing.assert_array_equal(images[..., :1], masks)
    assert len(images) == 100 and 0 < np.mean(images == IMAGES[:, :3, :2]) < 0.2


def assert_paired_and_fresh(fn, *args):
    """`fn` gives several draws that must be equal, of which no element may ever come again."""
    calls = np.array([np.array(fn(*args)) for _ in range(3)])
    assert (calls == calls[:, :1]).all() and len(np.unique(calls)) == calls[:, 0].size


def draw(tf):
    return tf.random.uniform([], seed=1)


@program
def one_map(tf):
    source = tf.data.Dataset.from_tensor_slices((IMAGES, MASKS))
    assert_aligned(source.map(lambda image, mask: [augment(tf, x) for x in (image, mask)]))


@program
def two_maps(tf):
    def augmented(arrays):
        return tf.data.Dataset.from_tensor_slices(arrays).map(lambda x: augment(tf, x))

    assert_aligned(tf.data.Dataset.zip(augmented(IMAGES), augmented(MASKS)))


@program
def a_map_with_python_code_on_a_generator(tf):
    def both(image, mask):
        twin = tf.ensure_shape(tf.numpy_function(np.copy, [image], tf.float32), image.shape)
        return augment(tf, twin), augment(tf, mask)

    specs = tf.TensorSpec([4, 4, 3]), tf.TensorSpec([4, 4, 1], tf.uint8)
    source = tf.data.Dataset.from_generator(
        lambda: zip(IMAGES, MASKS, strict=True), output_signature=specs
    )
    assert_aligned(source.map(both).prefetch(2))


@program
def each_iterator_starts_again_but_repeat_goes_on(tf):
    dataset = tf.data.Dataset.range(70).map(lambda _: draw(tf))
    once, again, twice = (
        list(d.as_numpy_iterator()) for d in (dataset, dataset, dataset.repeat(2))
    )
    assert once == again == twice[:70] and len(set(twice)) == 140


@program
def shuffled_data_sets(tf):
    sides = [tf.data.Dataset.range(50).shuffle(20, seed=4) for _ in range(2)]
    assert all(a == b for a, b in tf.data.Dataset.zip(*sides).repeat(2).as_numpy_iterator())


@program
def shuffles_in_a_function(tf):
    @tf.function
    def shuffled(x, y):
        return tf.random.shuffle(x, seed=7), tf.random.shuffle(y, seed=7)

    orders = set()
    for _ in range(3):
        images, masks = shuffled(IMAGES, MASKS)
        np.testing.assert_array_equal(images[..., :1], masks)
        orders.add(masks.numpy().tobytes())
    assert len(orders) == 3


@program
def eager_calls_continue_one_sequence_for_each_dtype(tf):
    first, floats, second = (tf.random.shuffle(tf.range(n), seed=2) for n in (20, 20.0, 20))
    assert np.array_equal(first, floats) and not np.array_equal(first, second)


@program
def two_functions(tf):
    functions = [tf.function(lambda: draw(tf)) for _ in range(2)]
    assert_paired_and_fresh(lambda: [fn() for fn in functions])


@program
def one_function_on_two_signatures(tf):
    augmented = tf.function(lambda x: augment(tf, x))
    assert_aligned((augmented(a), augmented(b)) for a, b in zip(IMAGES, MASKS, strict=True))


@program
def one_method_of_two_objects(tf):
    class Noise(tf.Module):
        @tf.function
        def __call__(self):
            return draw(tf)

    objects = Noise(), Noise()
    assert_paired_and_fresh(lambda: [noise() for noise in objects])


@program
def nested_functions(tf):
    inner = tf.function(lambda: draw(tf))

    @tf.function
    def traced():
        return inner(), inner(), draw(tf)

    @tf.function
    def with_a_branch(flag):
        first = inner()
        second = inner() if flag else 0.0
        return first, second, draw(tf)

    assert_paired_and_fresh(with_a_branch, tf.constant(True))
    assert_paired_and_fresh(traced)


@program
def branches(tf):
    @tf.function
    def both(flag):
        return [tf.cond(flag, lambda: draw(tf), lambda: 0.0) for _ in range(2)]

    assert_paired_and_fresh(both, tf.constant(True))


@program
def loops(tf):
    @tf.function
    def mapped():
        return [tf.map_fn(lambda _: draw(tf), tf.zeros(4), parallel_iterations=1) for _ in range(2)]

    def step(i, last):
        return i + 1, tf.tensor_scatter_nd_update(last, [[i]], [draw(tf)])

    @tf.function
    def looped(n):
        start = 0, tf.zeros(4)
        return [tf.while_loop(lambda i, _: i < n, step, start, None, 1)[1] for _ in range(2)]

    assert_paired_and_fresh(mapped)
    assert_paired_and_fresh(looped, tf.constant(4))


@program
def python_loops_over_tensors(tf):
    def noted(table, i):
        # TensorFlow would run the turns side by side, and deal their draws out in any order.
        with tf.control_dependencies([table]):
            return tf.tensor_scatter_nd_update(table, [[0, i], [1, i]], [draw(tf), draw(tf)])

    @tf.function
    def over_a_range():
        table = tf.zeros((2, 4))
        for i in tf.range(4):
            table = noted(table, i)
        return table

    @tf.function
    def on_a_condition(i):
        table = tf.zeros((2, 4))
        while i < 4:
            table = noted(table, i)
            i += 1
        return table

    @tf.function
    def over_a_data_set(dataset):
        table = tf.zeros((2, 4))
        for i in dataset:
            table = noted(table, i)
        return table

    assert_paired_and_fresh(over_a_range)
    assert_paired_and_fresh(on_a_condition, tf.constant(0))
    first, second = over_a_data_set(tf.data.Dataset.range(4, output_type=tf.int32))
    assert np.array_equal(first, second) and len(np.unique(first)) == 4


@program
def python_code_within_a_function_is_eager(tf):
    def draws():
        return tf.stack([draw(tf), draw(tf)])

    assert len(np.unique(tf.function(lambda: tf.py_function(draws, [], tf.float32))())) == 2
