"""What a profile records. No test here depends on how long anything takes."""

import importlib.util
import signal
import sys
import threading
import time
import warnings

import keras
import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from steppe import profiler
from steppe.profiler import _lines

X = np.random.default_rng(0).normal(size=(64, 8)).astype("float32")


def function_named(profile, name):
    return next(f for f in profile.data["functions"] if f["name"] == name)


def activities(profile, phase):
    return {a["name"]: a["count"] for a in profile.data["activities"] if a["phase"] == phase}


def small_model(**options):
    layers = [keras.layers.Dense(16, "relu", name="hidden"), keras.layers.Dense(8, name="head")]
    model = keras.Sequential([keras.Input((8,)), *layers], name="model")
    model.compile("adam", "mse", **options)
    return model


def test_fit_is_accounted_by_phase_layer_and_pass():
    class Monitor(keras.callbacks.Callback):
        def on_batch_end(self, batch, logs=None):
            assert self.model is model

    def batches():
        while True:
            yield X[:16], X[:16]

    model = small_model()
    with steppe.profile() as p:
        options = {"validation_data": (X, X), "callbacks": [Monitor()], "verbose": 0}
        history = model.fit(batches(), steps_per_epoch=5, epochs=2, **options)

    assert len(history.history["val_loss"]) == 2
    assert sum(p.phases.values()) == pytest.approx(p.seconds)
    assert all(p.phases[phase] > 0 for phase in p.phases)
    line = Monitor.on_batch_end.__code__.co_firstlineno
    assert (
        activities(p, "callbacks")[f"the callback `Monitor.on_batch_end` (test_accounts.py:{line})"]
        == 10
    )
    assert any("generator `batches` (test_accounts.py:" in name for name in activities(p, "input"))
    assert activities(p, "validation") == {"validation": 2}
    train, test = function_named(p, "train_step"), function_named(p, "test_step")
    assert (train["runs"], train["rows"], train["phase"]) == (10, 160, "compute")
    assert (test["runs"], test["rows"], test["phase"]) == (4, 128, "validation")
    flops = {
        backward: sum(
            k["flops"]
            for k in p.data["kernels"]
            if (k["function"], k["layer"], k["backward"]) == ("train_step", "model/head", backward)
        )
        for backward in (False, True)
    }
    assert flops == {False: 2 * 160 * 16 * 8, True: 4 * 160 * 16 * 8}
    assert p.data["machine"]["peak_flops"]["float32"] > 0 < p.data["machine"]["bytes_per_second"]
    assert p.data["setting"]["keras"] == keras.__version__


def test_profiling_changes_no_result():
    def weights(context):
        keras.utils.set_random_seed(1)
        model = small_model()
        with context:
            model.fit(X, X, batch_size=10, epochs=2, verbose=0)
        return model.get_weights()

    for plain, profiled in zip(
        weights(warnings.catch_warnings()), weights(steppe.profile()), strict=True
    ):
        np.testing.assert_array_equal(plain, profiled)


@pytest.mark.parametrize("decorate", [steppe.function, lambda fn: fn])
def test_ops_outside_layers_go_by_their_line_and_precision(decorate):
    def fn(x):
        x = x.astype("bfloat16") @ x.T.astype("bfloat16")
        return x.astype("float64") @ x.astype("float64")

    with steppe.profile() as p:
        np.asarray(decorate(fn)(xp.asarray(X)))
    first = fn.__code__.co_firstlineno
    assert {(k["layer"], k["precision"]) for k in p.data["kernels"] if k["flops"]} == {
        (f"test_accounts.py:{first + 1}", "bfloat16"),
        (f"test_accounts.py:{first + 2}", "float64"),
    }


def test_like_loops_keep_their_own_layers():
    recurrent = [keras.layers.LSTM(4, return_sequences=True, name=name) for name in "ab"]
    model = keras.Sequential([keras.Input((3, 4)), *recurrent], name="m")
    with steppe.profile() as p:
        model.predict_on_batch(np.ones((16, 3, 4), "float32"))
    flops = dict.fromkeys("ab", 0)
    for kernel in filter(lambda kernel: kernel["flops"], p.data["kernels"]):
        flops[kernel["layer"].split("/")[1]] += kernel["flops"]
    assert flops["a"] == flops["b"] > 0


def test_a_kernel_has_its_floor_and_the_line_of_its_op_or_of_its_layer():
    class Ranks(keras.layers.Layer):
        def call(self, x):
            x = x * 2
            return keras.ops.argsort(x)

    with steppe.profile() as p:
        made_at = sys._getframe().f_lineno + 1
        dense = keras.layers.Dense(8, name="dense")
        model = keras.Sequential([keras.Input((8,)), dense, Ranks(name="ranks")], name="m")
        model.predict(X, verbose=0)
    kernels = {(k["layer"], k["kernel"]): k for k in p.data["kernels"]}
    product, sort = kernels["m/dense", "product"], kernels["m/ranks", "argsort"]
    assert product["site"] == f"test_accounts.py:{made_at}"
    assert sort["site"] == f"test_accounts.py:{Ranks.call.__code__.co_firstlineno + 2}"
    assert all(0 < k["floor_seconds"] <= k["seconds"] for k in (product, sort))


def test_set_up_is_told_from_a_short_loop_of_plain_calls():
    with steppe.profile() as p:
        layers = [keras.layers.Dense(8) for _ in range(60)]
        model = keras.Sequential([keras.Input((8,)), *layers])
        np.asarray(xp.sort(xp.asarray(X)))
        for _ in range(8):
            np.asarray(model(X))
    ran = [f for f in p.data["functions"] if f["runs"]]
    assert sum(f["runs"] for f in ran if f["steady"]) >= 3
    assert [f["steady"] for f in ran if f["runs"] in (1, 60)] == [False, False]
    assert function_named(p, "the initialisers")["runs"] == 60
    assert p.phases["python"] > 0


def test_one_call_that_holds_the_loop_is_the_steady_state():
    with steppe.profile() as p:
        weights = steppe.Variable(keras.random.normal((8, 8), seed=0))

        @steppe.function
        def generate(x):
            return steppe.scan(lambda h, _: (xp.tanh(h @ weights), h), x, xp.arange(20))[1]

        generate(X)
    assert function_named(p, "generate")["steady"]
    assert not function_named(p, "the initialisers")["steady"]


def test_programs_that_run_once_around_a_loop_are_set_up_however_costly():
    prepare = steppe.function(xp.argsort)

    @steppe.function
    def step(x):
        return x + 1

    with steppe.profile() as p:
        prepare(np.tile(X, (16, 16)))
        for _ in range(3):
            step(X)
        np.asarray(xp.sort(xp.asarray(X)))
    assert [f["name"] for f in p.data["functions"] if f["runs"] and f["steady"]] == ["step"]


def test_a_fused_kernel_names_its_costliest_op_and_that_line_in_both_passes():
    class Waves(keras.layers.Layer):
        def call(self, x):
            x = keras.ops.sin(keras.ops.exp(x))
            for _ in range(5):
                x = keras.ops.sin(x)
            return x

    with steppe.profile() as p:
        layers = [keras.layers.Dense(64, "relu"), Waves(name="waves"), keras.layers.Dense(8)]
        model = keras.Sequential([keras.Input((8,)), *layers], name="m")
        model.compile("sgd", "mse")
        model.train_on_batch(X, X)
    site = f"test_accounts.py:{Waves.call.__code__.co_firstlineno + 3}"
    fused = [k for k in p.data["kernels"] if (k["layer"], k["kernel"]) == ("m/waves", "map")]
    assert {(k["backward"], k["op"], k["site"]) for k in fused} == {
        (False, "sin", site),
        (True, "sin", site),
    }


def test_the_needs_of_a_while_loop_follow_the_iterations_that_ran():
    weights = steppe.Variable(np.eye(256, dtype="float32"))

    @steppe.function
    def repeat(x, count):
        def body(state):
            with steppe.name_scope("cell"):
                return state[0] + 1, state[1] @ weights

        return steppe.while_loop(lambda s: s[0] < count + s[1][0, 0], body, (xp.asarray(0), x))[1]

    def needed_bytes(count):
        with steppe.profile() as p:
            repeat(np.zeros((8, 256), "float32"), xp.asarray(count))
        return sum(k["needed_bytes"] for k in p.data["kernels"] if k["flops"])

    assert needed_bytes(10) == pytest.approx(10 * 256 * 256 * 4, rel=0.15)
    assert needed_bytes(30) == pytest.approx(3 * needed_bytes(10))


class Options:
    pass


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda i: (X, i + 1), "argument `n` changes"),
        (lambda i: (X[: i + 1], 1), "the shape of argument `x` changes"),
        (lambda i: (X, 1, Options()), "argument `extra` is a new object each time"),
        (lambda i: (X, 1, {"tag": str(i)}), "argument `extra` changes"),
        (lambda i: (X, 1, [X] * i), "the nesting of its arguments changes"),
    ],
)
def test_a_retrace_has_its_cause_and_line(arguments, cause):
    @steppe.function
    def step(x, n, extra=None):
        return x[:n]

    with steppe.profile() as p:
        for i in range(6):
            step(*arguments(i))
    assert function_named(p, "step")["retraced_because"].startswith(
        f"{cause}, at test_accounts.py:"
    )


def test_keras_says_why_it_traces_again_or_not_at_all():
    model, eager = small_model(), small_model(run_eagerly=True)
    with steppe.profile() as p:
        for rows in range(1, 6):
            model.predict_on_batch(X[:rows])
            model.compile("sgd", "mse")
            model.train_on_batch(X, X)
        eager.evaluate(X, X, verbose=0)
    assert "compiled anew" in function_named(p, "train_step")["retraced_because"]
    assert "run_eagerly" in function_named(p, "test_step")["untraced_because"]


def test_kept_outputs_are_found_and_listed_at_the_peak():
    step = steppe.function(lambda x: xp.tile(x, (64, 1)))
    with steppe.profile() as p:
        kept = [step(X) for _ in range(100)]
    finding = next(f for f in p.findings if f.kind == "kept_outputs")
    assert "100 results of <lambda>, each float32(4096, 8)" in finding.cause
    results = next(h for h in p.data["memory"]["alive"] if h["spec"] == "float32(4096, 8)")
    assert results["bytes"] == results["count"] * kept[0].size * 4 > 0

    del kept
    with steppe.profile() as p:
        for _ in range(100):
            step(X)
    assert "kept_outputs" not in [f.kind for f in p.findings]


def test_a_wait_between_steps_is_seen_at_its_line():
    step = steppe.function(lambda x: x + 1)

    def pause():
        time.sleep(0.02)

    with steppe.profile() as p:
        for _ in range(5):
            step(X)
            pause()
    site = f"test_accounts.py:{pause.__code__.co_firstlineno + 1}"
    assert ("python", site, "own") in [(x["phase"], x["site"], x["kind"]) for x in p.data["lines"]]
    assert signal.getsignal(signal.SIGURG) == signal.SIG_DFL


def test_the_modules_that_tell_the_kinds_of_line_exist():
    for name in (*_lines._RECORDING, *_lines._CALLING, *_lines._WRAPPERS):
        assert importlib.util.find_spec(name.rstrip(".")), name


def test_a_generator_in_a_loop_of_ones_own_is_named():
    step = steppe.function(lambda x: x + 1)

    def batches():
        for _ in range(5):
            time.sleep(0.02)
            yield X

    with steppe.profile() as p:
        for x in batches():
            step(x)
    named = {line["callee"] for line in p.data["lines"] if line["kind"] == "generating"}
    assert named == {
        f"the generator `batches` (test_accounts.py:{batches.__code__.co_firstlineno})"
    }


def test_a_sampler_counts_its_gradients():
    with steppe.profile() as p, warnings.catch_warnings(action="ignore"):
        steppe.mcmc.sample(
            lambda x: -xp.sum(x**2),
            np.zeros(3),
            "hmc",
            chains=2,
            warmup=0,
            draws=500,
            steps=4,
            jitter=0,
            adapt_step="fixed",
            step_size=0.1,
        )
    density = function_named(p, "the log density")
    assert density["repeated"]
    assert 2 * 500 * 4 <= density["runs"] < 2 * 500 * 5
    assert any(k["layer"].startswith("test_accounts.py:") for k in p.data["kernels"])


def test_profiles_nest_and_see_other_threads():
    step = steppe.function(lambda x: x + 1)
    with steppe.profile() as outer:
        step(X)
        with steppe.profile() as inner, profiler.span("input", "loader"):
            thread = threading.Thread(target=step, args=(X,))
            thread.start()
            thread.join()
        with pytest.raises(RuntimeError, match="once the `with` block has ended"):
            outer.summary()
    assert [function_named(p, "<lambda>")["runs"] for p in (outer, inner)] == [2, 1]
    assert activities(outer, "input") == activities(inner, "input") == {"loader": 1}


def test_an_exception_leaves_the_profile(tmp_path):
    with pytest.raises(KeyError), steppe.profile(tmp_path / "run.json") as p:
        raise KeyError
    assert p.data["outcome"] == profiler.load(tmp_path / "run.json").data["outcome"] == "KeyError"
    with (
        pytest.raises(FileNotFoundError, match="nowhere"),
        steppe.profile(tmp_path / "nowhere" / "x"),
    ):
        pytest.fail("the block must not start")


def test_names_stay_text_in_the_summary():
    name = 'a"\\\n\x1b[31m\x9b</script>'
    with steppe.profile() as p, steppe.name_scope(name):
        np.asarray(xp.asarray(X) @ X.T)
    assert name in [k["layer"] for k in p.data["kernels"]]
    assert 'a"\\??[31m?</script>' in p.summary()
