"""Kills and full disks. The victims are forks of this process."""

import itertools
import os
import resource
import signal
import sys
import traceback

import keras
import numpy as np
import pytest
from keras import layers

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*")

X = np.random.default_rng(0).normal(size=(48, 6)).astype("float32")
Y = X[:, :1] * X[:, 1:2]


def new_model(seed=0):
    keras.utils.set_random_seed(seed)
    noise = layers.Lambda(lambda x: x + 0.1 * keras.random.normal(keras.ops.shape(x)), (8,))
    model = keras.Sequential(
        [keras.Input((6,)), layers.Dense(8), layers.Dropout(0.3), noise, layers.Dense(1)]
    )
    model.compile("adam", "mse")
    return model


def train(callbacks=(), epochs=3):
    model = new_model()
    history = model.fit(X, Y, batch_size=16, epochs=epochs, verbose=0, callbacks=list(callbacks))
    return model.get_weights(), history.epoch


def status_of_child(work):
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def die_at_file_operation(number):
    """Just before this process's `number`th change to a folder, or opening of a file in one."""
    count = itertools.count()

    def audit(event, arguments):
        changes = event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
        if (changes or (event == "open" and arguments[1] == "w")) and next(count) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)


def test_a_run_killed_at_any_point_of_a_backup_ends_with_the_same_weights(tmp_path):
    expected, _ = train(epochs=2)
    first_epochs = set()
    for number in itertools.count():
        folder = tmp_path / str(number)

        def run(folder=folder):
            return train([keras.callbacks.BackupAndRestore(folder)], epochs=2)

        status = status_of_child(lambda number=number: (die_at_file_operation(number), run()))
        if status == 0:
            break
        assert status == -signal.SIGKILL
        weights, epochs = run()
        np.testing.assert_equal(weights, expected)
        assert not folder.exists()
        first_epochs.add(min(epochs, default=2))
    assert first_epochs == {0, 1, 2}


def test_a_backup_within_a_resumed_epoch_keeps_the_epochs_number(tmp_path):
    def run(last_batch):
        count = itertools.count(1)
        stop = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: 1 / (next(count) - last_batch)
        )
        return train([keras.callbacks.BackupAndRestore(tmp_path, save_freq=1), stop])

    for last_batch in (8, 1):
        with pytest.raises(ZeroDivisionError):
            run(last_batch)
    assert run(0)[1] == [2]


SAVES = {
    "model.keras": lambda model, path: model.save(path),
    "model.h5": lambda model, path: model.save(path),
    "model.weights.h5": lambda model, path: model.save_weights(path),
    "model.weights.json": lambda model, path: model.save_weights(path, max_shard_size=2e-5),
    "folder": lambda model, path: model.save(path, zipped=False),
    "checkpoint.keras": lambda model, path: model.fit(
        X, X[:, :1], verbose=0, callbacks=[keras.callbacks.ModelCheckpoint(path)]
    ),
    "backup": lambda model, path: model.fit(
        X,
        X[:, :1],
        epochs=(model._initial_epoch or 0) + 1 + path.exists(),
        verbose=0,
        callbacks=[keras.callbacks.BackupAndRestore(path, delete_checkpoint=False)],
    ),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wide_model():
    model = keras.Sequential([keras.Input((6,)), *(layers.Dense(n) for n in (64, 64, 1))])
    model.compile("sgd", "mse")
    return model


@pytest.mark.parametrize("name", SAVES)
@pytest.mark.parametrize("is_killed", [False, True], ids=["full disk", "killed"])
def test_a_failed_save_leaves_the_earlier_file(tmp_path, name, is_killed):
    SAVES[name](wide_model(), tmp_path / name)
    earlier, model = contents(tmp_path), wide_model()

    def save_beyond_the_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))
        with pytest.raises(OSError, match="too large"):
            SAVES[name](model, tmp_path / name)

    assert status_of_child(save_beyond_the_limit) == (-signal.SIGXFSZ if is_killed else 0)
    now = contents(tmp_path)
    assert earlier.items() <= now.items()
    assert is_killed or now == earlier
    SAVES[name](model, tmp_path / name)
    assert contents(tmp_path).keys() == earlier.keys(), "the next save clears the remains away"
    assert contents(tmp_path) != earlier
    if ".weights." in name:
        (loaded := wide_model()).load_weights(tmp_path / name)
        np.testing.assert_equal(loaded.get_weights(), model.get_weights())


def test_no_point_at_which_the_disk_fills_crashes_hdf5(tmp_path):
    model, path = wide_model(), tmp_path / "model.weights.h5"
    model.save_weights(path)

    def fail_everywhere():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for limit in range(path.stat().st_size - 1, 0, -2500):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            with pytest.raises(OSError, match="too large"):
                model.save_weights(path)

    assert status_of_child(fail_everywhere) == 0


def test_a_save_keeps_links_and_permissions_and_names_the_users_path(tmp_path):
    real, link, model = tmp_path / "real", tmp_path / "link.keras", wide_model()
    real.touch(0o640)
    link.symlink_to(real)
    model.save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    np.testing.assert_equal(keras.saving.load_model(link).get_weights(), model.get_weights())
    with pytest.raises(ValueError, match=f"filepath={link},|filepath={link}$"):
        model.save(link, zipped=False)


@pytest.mark.parametrize("has_links", [True, False])
def test_sharded_saves_killed_one_after_another_leave_whole_weights(
    tmp_path, monkeypatch, has_links
):
    model, path = wide_model(), tmp_path / "model.weights.json"
    if not has_links:
        monkeypatch.setattr(os, "link", lambda *paths: os.stat(tmp_path / "absent"))

    def save(value):
        model.set_weights([np.full(w.shape, value) for w in model.weights])
        model.save_weights(path, max_shard_size=1.6e-5)

    save(stored := 0)
    names = set(os.listdir(tmp_path))
    assert len(names) > 2
    for number in itertools.count(1):
        status = status_of_child(lambda n=number: (die_at_file_operation(n), save(n)))
        model.load_weights(path)
        (value,) = np.unique(np.concatenate([w.ravel() for w in model.get_weights()]))
        assert value in (stored, number)
        assert len(os.listdir(tmp_path)) <= 3 * len(names)
        stored = value
        if status == 0:
            break
    assert stored == number
    assert set(os.listdir(tmp_path)) == names
