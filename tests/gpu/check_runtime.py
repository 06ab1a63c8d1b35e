"""Choosing a device, where values live, failures, and profiles."""

import os
import signal
import subprocess
import sys
import threading

import keras
import numpy as np
import pytest
from on_gpu import SMALL, assert_near, counting, workload

import steppe
import steppe.numpy as xp


def python(program, **settings):
    environment = {k: v for k, v in os.environ.items() if k != "STEPPE_DEVICE"} | settings
    return subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )


def doubling(variable):
    @steppe.function
    def double():
        variable.assign(variable * 2)

    return double


def test_no_gpu_is_chosen_or_loaded_unless_asked_for():
    program = "import steppe; print(steppe.config.device(), open('/proc/self/maps').read())"
    done = python(program, LD_PRELOAD="")
    assert done.stdout.startswith("cpu ")
    assert "libOpenCL" not in done.stdout
    assert "libcuda" not in done.stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"STEPPE_DEVICE": "tpu"}, 'STEPPE_DEVICE is "tpu", but must be cpu, cuda or opencl'),
        ({"STEPPE_DEVICE": "opencl:-1"}, "perhaps with a number"),
        ({"STEPPE_DEVICE": "opencl:99"}, "There is no device opencl:99"),
        ({"STEPPE_DEVICE": "opencl", "OCL_ICD_VENDORS": os.devnull}, "OpenCL finds no device"),
        ({"STEPPE_DEVICE": "cuda:99"}, "The device cuda:99 is not available"),
    ],
)
def test_an_absent_device_is_named(settings, message):
    assert message in python("import steppe.numpy as xp; print(xp.ones(3) + 1)", **settings).stderr


def test_keras_device_chooses_and_variables_follow(gpu):
    v = steppe.Variable(np.arange(1000, dtype="float32"))
    double = doubling(v)
    with counting() as counts:
        with keras.device("cpu"):
            double()
            assert steppe.config.last_program().startswith("program:")
        with keras.device("gpu"):
            for _ in range(3):
                double()
            assert steppe.config.last_program().startswith(f"program on {gpu}")
        with keras.device("CPU:0"):
            double()
    np.testing.assert_array_equal(v, 32 * np.arange(1000))
    assert counts.downloaded_bytes == 4000
    assert counts.uploaded_bytes <= 4000 + 12


def test_what_was_read_or_held_never_changes():
    v = steppe.Variable(np.ones(300, "float32"))
    double = doubling(v)
    double()
    held = v.value()
    double()
    read = np.asarray(v)
    double()
    assert (float(held[0]), read[0], float(v[0])) == (2, 4, 8)


def test_a_loss_that_is_read_early_has_the_same_gradients():
    xs = np.linspace(-1, 1, 42, dtype="float32").reshape(7, 6)

    def slopes(reads):
        w = steppe.Variable(np.float32(0.7))
        with steppe.GradientTape(persistent=True) as outer:
            with steppe.GradientTape() as inner:
                loss = xp.sum(steppe.scan(lambda h, x: (xp.tanh(w * h + x),) * 2, xs[0], xs)[1])
            if reads:
                float(loss)
            slope = inner.gradient(loss, w)
        return outer.gradient(loss, w), outer.gradient(slope, w)

    assert_near(slopes(reads=True), slopes(reads=False), 1e-6)


def test_quiet_epochs_wait_once_and_find_their_recordings(gpu):
    with steppe.device("cpu"):
        x = keras.Input((3,))
        model = keras.Model(x, [keras.layers.Dense(1)(x) for _ in range(4)])
    model.compile("sgd", ["mse"] * 4, metrics=[["mae"]] * 4)
    data = np.ones((14, 3), "float32"), [np.ones((14, 1), "float32")] * 4
    model.fit(*data, 4, epochs=12, verbose=0)
    with counting() as counts:
        model.fit(*data, 4, epochs=10, verbose=0)
    assert counts.device_waits == 10
    assert counts.graph_launches >= (32 if gpu.startswith("cuda") else 0)


def test_a_bad_index_in_fit_leaves_the_weights_of_the_steps_before_it():
    def weights_after(tokens):
        keras.utils.set_random_seed(0)
        with steppe.device("cpu"):
            model = keras.Sequential([keras.Input((), dtype="int32"), keras.layers.Embedding(9, 2)])
        model.compile("sgd", "mse")
        try:
            model.fit(tokens, np.ones((len(tokens), 2)), 2, shuffle=False, verbose=0)
        except IndexError as error:
            return model.get_weights(), int(model.optimizer.iterations), str(error)
        return model.get_weights(), int(model.optimizer.iterations), None

    good = np.arange(8, dtype="int32")
    weights, steps, error = weights_after(np.concatenate([good, [1, 77], good], dtype="int32"))
    assert "index 77 is out of range for an axis of length 9" in error
    assert steps == 4
    np.testing.assert_array_equal(weights, weights_after(good)[0])


def test_an_op_without_a_kernel_runs_on_the_host_and_the_profile_says_so(gpu):
    matrix = np.diag([4.0, 9.0])
    values = steppe.function(lambda x: xp.linalg.eigh(x * 4)[0] + 1)
    model, data = workload("small", **SMALL["small"])
    with steppe.profile() as profile, counting() as counts:
        model.fit(**data, verbose=0)
        for _ in range(2):
            assert_near(values(matrix), np.array([17, 37]))
    assert counts.host_ops == 2
    report = profile.data["gpu"]
    assert min(report[key] for key in ("busy_seconds", "uploaded_bytes", "peak_bytes")) > 0
    assert report["host_ops"] == 2
    assert report["idle_seconds"] < profile.seconds
    assert profile.data["setting"]["device"].startswith(gpu)
    assert "on the host: eigh" in " ".join(profile.summary().split())
    assert any(k["flops"] > 0 and k["seconds"] > 0 for k in profile.data["kernels"])


def test_ctrl_c_stops_a_loop_and_changes_nothing():
    v = steppe.Variable(np.float32(1))
    forever = steppe.function(
        lambda: v.assign(steppe.while_loop(lambda x: x > 0, lambda x: xp.sqrt(x + 1), v.value()))
    )
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        forever()
    assert float(v) == 1


def test_threads_share_the_card():
    square = steppe.function(lambda x: xp.sum(x * x))
    found = {}

    def work(n):
        found[n] = [float(square(np.full(500, n, "float32"))) for _ in range(30)]

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {n: [500 * n * n] * 30 for n in range(4)}


def test_prints_come_in_order_and_end_at_a_failed_assertion(gpu, capsys):
    total = steppe.Variable(0)

    @steppe.function
    def step(x):
        steppe.fori_loop(0, 2, lambda i, c: [steppe.print("turn", i + x), c][1], x)
        total.assign_add(x)
        steppe.assert_all(x < 5, "too large")
        steppe.print("total", total)

    with steppe.device(gpu):
        step(xp.asarray(1))
        with pytest.raises(ValueError, match="too large"):
            step(xp.asarray(7))
    assert capsys.readouterr().out == "turn 1\nturn 2\ntotal 1\nturn 7\nturn 8\n"
    assert total.numpy() == 1


def test_a_forked_child_gets_an_error(gpu):
    program = """
import os, steppe.numpy as xp
float(xp.sum(xp.arange(9.0)))
if os.fork() == 0:
    float(xp.sum(xp.arange(9.0)))
os.wait()
"""
    assert "cannot be used in a forked child" in python(program, STEPPE_DEVICE=gpu).stderr


def test_a_forked_child_has_the_values_that_were_on_the_card(gpu):
    program = """
import os, steppe, steppe.numpy as xp
v = steppe.Variable(xp.arange(9.0))
steppe.function(lambda: v.assign(v * 2))()
if os.fork() == 0:
    steppe.config.set_device("cpu")
    print(float(xp.sum(v)), flush=True)
    os._exit(0)
os.wait()
"""
    assert python(program, STEPPE_DEVICE=gpu).stdout == "72.0\n"


@pytest.mark.parametrize("limit", [8, None])
def test_a_while_adds_up_the_gradient_of_what_it_captures(limit):
    def power(x):
        return steppe.while_loop(lambda y: y < 20, lambda y: y * x, x, limit)

    assert float(steppe.function(steppe.grad(power))(xp.array(2, "float32"))) == 5 * 2**4
