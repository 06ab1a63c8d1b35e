import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import steppe.tf as tf

layers = tf.keras.layers


class Network(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.blocks = [layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.5)]
        self.heads = {"a/b": layers.Dense(1)}

    def build(self, shape):
        self.add_weight((), "ones")  # It has no attribute of its own.

    def call(self, x, training=False):
        for block in self.blocks:
            x = block(x, training=training)
        return self.heads["a/b"](x) * self._trainable_variables[0]


class Lazy(tf.Module):
    def __init__(self):
        self.matrices = []

    def __call__(self, x, training=False):
        if not self.matrices:
            self.matrices.append(tf.Variable(tf.random.normal([3, 1])))
        return x @ self.matrices[0]


def functional():
    x = tf.keras.Input((3,))
    return tf.keras.Model(x, layers.Dense(1)(layers.Dense(3)(x) + x))


def sequential():
    frozen = layers.Dense(2, trainable=False)
    return tf.keras.Sequential([frozen, layers.BatchNormalization(), layers.Dense(1)])


def training(make_model, folder, decorate):
    """Restores before anything is built."""
    model, optimizer, mean = make_model(), tf.keras.optimizers.Adam(0.1), tf.keras.metrics.Mean()
    checkpoint = tf.train.Checkpoint(net=model, optimizer=optimizer, mean=mean)
    manager = tf.train.CheckpointManager(checkpoint, folder, 2)
    status = checkpoint.restore(manager.latest_checkpoint)

    @decorate
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(tf.eye(3), training=True) - [[1], [2], [4]]) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return mean(loss)

    return step, manager, status


@pytest.mark.parametrize("decorate", [tf.function, lambda fn: fn])
@pytest.mark.parametrize("make_model", [Network, Lazy, functional, sequential])
def test_a_run_resumes_exactly(make_model, decorate, tmp_path):
    step, manager, _ = training(make_model, tmp_path, decorate)
    for _ in range(3):
        step()
        manager.save()
    expected = [step().numpy() for _ in range(3)]
    step, manager, status = training(make_model, tmp_path, decorate)
    np.testing.assert_allclose([step().numpy() for _ in range(3)], expected, rtol=1e-5)
    status.assert_consumed()
    assert manager.save() == str(tmp_path / "ckpt-4")
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", "ckpt-3.index", "ckpt-4.index"]


def test_parts_are_matched_by_their_paths(tmp_path):
    old = tf.keras.Model()
    old.body, old.head = layers.Dense(2), layers.Dense(10)
    old.head(old.body(tf.ones((1, 3))))
    path = tf.train.Checkpoint(old, half=tf.Variable(1.5, dtype=tf.bfloat16)).save(tmp_path / "c")
    new = tf.keras.Model()
    new.other_head, new.body = layers.Dense(5), layers.Dense(2)
    status = tf.train.Checkpoint(root=new).restore(tf.train.latest_checkpoint(tmp_path))
    new.other_head(new.body(tf.ones((1, 3))))
    np.testing.assert_array_equal(new.body.kernel, old.body.kernel)
    status.assert_nontrivial_match()
    with pytest.raises(AssertionError, match="no value for .*kernel"):
        status.assert_existing_objects_matched()

    late = tf.train.Checkpoint()
    status = late.restore(path)
    with pytest.raises(AssertionError, match="Nothing"):
        status.assert_nontrivial_match()
    late.half = tf.Variable(0.0, dtype=tf.bfloat16)
    assert late.half.numpy() == 1.5
    with pytest.raises(AssertionError, match="No variable has taken .*head/_kernel"):
        status.assert_consumed()
    assert ("body/bias/.ATTRIBUTES/VARIABLE_VALUE", [2]) in tf.train.list_variables(tmp_path)
    assert tf.train.load_variable(path, "save_counter/.ATTRIBUTES/VARIABLE_VALUE") == 1


def test_a_later_assignment_stands(tmp_path):
    module = tf.Module()
    module.v = tf.Variable(1.0)
    path = tf.train.Checkpoint(module=module).write(tmp_path / "c")
    module = tf.Module()
    tf.train.Checkpoint(module=module).read(path)
    module.v = tf.Variable(2.0)
    module.v.assign(3.0)
    assert module.v.numpy() == 3


def test_a_file_that_does_not_fit_changes_nothing(tmp_path):
    path = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable([1.0])).save(tmp_path / "c")
    checkpoint = tf.train.Checkpoint(a=tf.Variable(5.0), b=tf.Variable([1.0, 2.0]))
    with pytest.raises(ValueError, match=r"b/.*\(1,\).*\(2,\)"):
        checkpoint.restore(path)
    with pytest.raises(tf.errors.NotFoundError, match="c-7"):
        checkpoint.restore(tmp_path / "c-7")
    whole = (file := tmp_path / "c-1.index").read_bytes()
    for damaged in (b"", whole[:-30], whole.replace(np.float32(1).tobytes(), b"abcd")):
        file.write_bytes(damaged)
        with pytest.raises(tf.errors.DataLossError, match="c-1.index"):
            checkpoint.restore(path)
    assert checkpoint.a.numpy() == 5
    with pytest.raises(ValueError, match="`epoch` is a int"):
        tf.train.Checkpoint(epoch=3)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text.replace(r"\303\251", "é").replace(": ", ":\t") + "\n\n",
    ],
)
def test_the_list_of_a_folder_may_be_edited_and_moved(change, tmp_path):
    checkpoint = tf.train.Checkpoint(v=tf.Variable(1))
    tf.train.CheckpointManager(checkpoint, tmp_path / "a", None, checkpoint_name='é "x').save(7)
    folder = (tmp_path / "a").rename(tmp_path / "b")
    (folder / "checkpoint").write_text(change((folder / "checkpoint").read_text()))
    manager = tf.train.CheckpointManager(checkpoint, folder, 1)
    assert manager.checkpoints == [manager.restore_or_initialize()] == [str(folder / 'é "x-7')]
    (folder / "checkpoint").write_text("")
    with pytest.raises(tf.errors.DataLossError, match="checkpoint"):
        tf.train.latest_checkpoint(folder)


def test_an_interval_and_a_function_for_the_first_run(tmp_path):
    step = tf.Variable(0)
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(step=step), tmp_path, 9, None, "c", step, 3, lambda: step.assign(1)
    )
    assert manager.restore_or_initialize() is None
    for _ in range(7):
        manager.save(step.assign_add(1))
    assert [path[-1] for path in manager.checkpoints] == ["2", "5", "8"]


KILLED = """
import os, sys, pathlib, steppe.tf as tf
value = tf.Variable(0)
checkpoint = tf.train.Checkpoint(value=value)
for fatal in range(10):
    if os.fork() == 0:
        manager = tf.train.CheckpointManager(checkpoint, f"{sys.argv[1]}/{fatal}", 1)
        manager.save(value.assign(1))
        calls = iter(range(99))
        def dying(fn):
            return lambda *a, **k: os.kill(os.getpid(), 9) if next(calls) == fatal else fn(*a, **k)
        os.fsync, os.replace, os.unlink = map(dying, (os.fsync, os.replace, os.unlink))
        manager.save(value.assign(2))
        os._exit(0)
    print(os.wait()[1])
"""


def test_a_kill_at_any_step_of_a_save_leaves_a_whole_checkpoint(tmp_path):
    run = subprocess.run([sys.executable, "-c", KILLED, tmp_path], capture_output=True, text=True)
    assert set(map(int, run.stdout.split())) == {signal.SIGKILL, 0}, run.stderr
    found = []
    for folder in sorted(tmp_path.iterdir()):
        checkpoint = tf.train.Checkpoint(value=tf.Variable(0))
        tf.train.CheckpointManager(checkpoint, folder, 1).restore_or_initialize()
        found.append(checkpoint.value.numpy())
    assert found == sorted(found) and set(found) == {1, 2}


def test_an_iterator_resumes_at_its_position(tmp_path):
    def start():
        iterator = iter(tf.data.Dataset.range(9).shuffle(9, seed=1).repeat())
        return iterator, tf.train.Checkpoint(iterator=iterator)

    iterator, checkpoint = start()
    taken = [int(next(iterator)) for _ in range(12)]
    path = checkpoint.save(tmp_path / "c")
    taken += [int(next(iterator)) for _ in range(5)]
    iterator, checkpoint = start()
    checkpoint.restore(path).assert_consumed()
    assert [int(next(iterator)) for _ in range(5)] == taken[12:]


def test_a_root_that_is_built_later_is_restored_after_its_checkpoint_is_gone(tmp_path):
    old, new = Lazy(), Lazy()
    expected = old(tf.eye(3)).numpy()
    tf.train.Checkpoint(new).restore(tf.train.Checkpoint(old).save(tmp_path / "root"))
    np.testing.assert_array_equal(new(tf.eye(3)), expected)


def test_an_earlier_restore_leaves_alone_what_a_later_one_has_set(tmp_path):
    paths = []
    for number in range(2):
        (old := Lazy())(tf.eye(3))
        paths.append(tf.train.Checkpoint(net=old).write(tmp_path / str(number)))
    checkpoint = tf.train.Checkpoint(net=Lazy())
    for path in paths:
        checkpoint.restore(path)
    checkpoint.net(tf.eye(3))
    checkpoint.step = tf.Variable(0)
    np.testing.assert_array_equal(checkpoint.net(tf.eye(3)), old(tf.eye(3)))


@pytest.mark.parametrize("passes", [1, 3])
def test_an_iterator_resumes_in_the_order_that_it_was_shuffled_in(tmp_path, passes):
    data = tf.data.Dataset.range(20).shuffle(20)
    first, second = (iter(data.repeat(passes) if passes > 1 else data) for _ in range(2))
    for _ in range(20 * passes - 12):
        next(first)
    path = tf.train.Checkpoint(iterator=first).save(tmp_path / "c")
    rest = list(map(int, first))
    for iterator in (first, second):
        tf.train.Checkpoint(iterator=iterator).restore(path)
        assert list(map(int, iterator)) == rest


def test_an_iterator_that_is_saved_unread_keeps_its_epochs_order(tmp_path):
    old, new = (tf.data.Dataset.range(20).shuffle(20, seed=1) for _ in range(2))
    first_epoch, saved, restored = list(map(int, old)), iter(old), iter(new)
    path = tf.train.Checkpoint(iterator=saved).save(tmp_path / "c")
    tf.train.Checkpoint(iterator=restored).restore(path)
    assert list(map(int, restored)) == list(map(int, saved)) != first_epoch
