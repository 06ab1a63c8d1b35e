"""A shuffle with a seed has one order, whether steppe runs it or TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow

import steppe.tf

tf = steppe.tf
D = tf.data.Dataset


@pytest.fixture(autouse=True)
def no_global_seed():
    tf.random.set_seed(None)
    tensorflow.random.set_seed(None)


def there(dataset):
    return dataset.with_options(tf.data.Options())


def with_variable(dataset):
    zero = tf.Variable(0, dtype=tf.int64)
    return dataset.map(lambda n: n + zero)


def listed(dataset, count=None):
    return np.array([*itertools.islice(dataset.as_numpy_iterator(), count)]).tolist()


@pytest.mark.parametrize("global_seed", [0, 2**40, None])
@pytest.mark.parametrize(("size", "seed"), [(1, 3), (7, 0), (300, 42), (1000, -5), (-2, 1)])
def test_each_epoch_has_tensorflows_order(global_seed, size, seed):
    tf.random.set_seed(global_seed)
    tensorflow.random.set_seed(global_seed)

    def epochs(source, place=lambda x: x):
        once = place(source.shuffle(size, seed))
        twice = once.repeat(2)
        return len(twice), [listed(x.batch(300)) for x in (once, once, twice, twice, once)]

    expected = epochs(tensorflow.data.Dataset.range(300))
    assert epochs(D.range(300)) == expected
    assert epochs(D.range(300), there) == expected
    assert epochs(there(D.range(300))) == expected


SIDES = {
    "steppe": lambda source, stages: with_variable(stages(source)),
    "moved": lambda source, stages: there(stages(source)),
    "tensorflow": lambda source, stages: stages(there(source)),
    "generator": lambda source, stages: stages(there(with_variable(source))),
    "back": lambda source, stages: there(with_variable(stages(source))),
}


@pytest.mark.parametrize(
    "stages",
    [
        lambda d: d.shuffle(8, 1).enumerate().map(lambda _, n: n),
        lambda d: d.shuffle(20, 1).batch(4).repeat(2).unbatch(),
        lambda d: d.shuffle(20, 1).repeat().prefetch(30),
        lambda d: d.shuffle(20, 1).repeat(3).shuffle(5, 2),
    ],
)
def test_shuffles_stay_paired_after_whole_and_broken_off_epochs(stages):
    sides = [side(D.range(20), stages) for side in SIDES.values()]
    zipped, seen = D.zip(*sides).repeat(2).map(lambda *row: tf.stack(row)), []
    for count in (1, 70, 19, 70):
        seen.append(listed(sides[0], count))
        assert [listed(side, count) for side in sides[1:]] == [seen[-1]] * 4
        assert all(len(set(row)) == 1 for row in listed(zipped, count))
    assert seen[1] != seen[3]


def test_a_shuffle_that_moves_to_tensorflow_goes_on_from_its_epoch(tmp_path):
    for number in range(20):
        (tmp_path / str(number)).touch()
    images, masks = (D.list_files(str(tmp_path / "*"), seed=3) for _ in range(2))
    first = list(images.as_numpy_iterator())
    assert first == list(masks.as_numpy_iterator())
    for moved in (there(images), images):
        assert list(moved.as_numpy_iterator()) == list(masks.as_numpy_iterator()) != first


@pytest.mark.parametrize("seed", [None, 1])
def test_an_iterator_that_tensorflow_reshuffles_is_not_saved(tmp_path, seed):
    for data in (there(D.range(9).shuffle(9, seed)), there(D.range(9)).shuffle(9, seed)):
        next(iterator := iter(with_variable(data.repeat())))
        with pytest.raises(ValueError, match="TensorFlow runs its shuffle"):
            tf.train.Checkpoint(iterator=iterator).save(tmp_path / "c")
    assert not list(tmp_path.iterdir())
    next(iterator := iter(there(D.range(9)).shuffle(9, 1, False)))
    path, rest = tf.train.Checkpoint(it=iterator).save(tmp_path / "c"), list(map(int, iterator))
    tf.train.Checkpoint(it=iterator).restore(path)
    assert list(map(int, iterator)) == rest
