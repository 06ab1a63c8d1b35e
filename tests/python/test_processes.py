"""Forks, worker processes and the interpreter's exit. Each runs in an interpreter of its own."""

import subprocess
import sys
import textwrap

PRELUDE = """
import os, threading, time
import numpy as np
import steppe
import steppe.numpy as xp

a, b = (steppe.Variable(np.zeros(200_000, "float32")) for _ in range(2))

def plain():
    a.assign_add(1)
    b.assign(xp.flip(b) + 1)
    steppe.evaluate()

traced = steppe.function(plain)

def forever(task):
    ran = threading.Event()
    def loop():
        while True:
            task()
            ran.set()
    threading.Thread(target=loop, daemon=True).start()
    ran.wait()
"""


def output_of(folder, script):
    path = folder / "script.py"
    path.write_text(PRELUDE + textwrap.dedent(script))
    command = [sys.executable, "-W", "ignore::DeprecationWarning", path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout.split()


def test_a_fork_among_busy_threads_gets_whole_steps(tmp_path):
    script = """
    def name_and_trace():
        with steppe.name_scope("label"):
            steppe.function(lambda x: x + 1)(xp.ones(3))
        steppe.config.counters()

    for task in (traced, plain, name_and_trace):
        forever(task)
    for _ in range(20):
        if os.fork() == 0:
            before = a.numpy()
            traced()
            name_and_trace()
            whole = np.ptp(before) == np.ptp(b.numpy()) == 0 and (a.numpy() == before + 1).all()
            os._exit(0 if whole else 1)
        print(os.wait()[1])
    """
    assert output_of(tmp_path, script) == ["0"] * 20


def test_workers_of_every_kind_give_the_parents_bits(tmp_path):
    script = """
    import multiprocessing
    import joblib

    @steppe.function
    def score(w, x):
        return xp.sum(xp.tanh(x @ w), axis=0)

    def apply(fn, *arguments):
        return fn(*arguments)

    if __name__ == "__main__":
        x = steppe.random.normal(steppe.random.key(0), (2000, 64))
        w = steppe.Variable(x[:64])
        expected = score(w, x).tolist()
        for method in ("fork", "spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(pool.apply(apply, (score, w, x)).tolist() == expected)
        for backend in ("loky", "multiprocessing", "threading"):
            results = joblib.Parallel(2, backend)([joblib.delayed(apply)(score, w, x)] * 2)
            print(all(result.tolist() == expected for result in results))
    """
    assert output_of(tmp_path, script) == ["True"] * 6


BUSY = {
    "in a step": "traced",
    "in plain code": "plain",
    "in a trace": "lambda: steppe.function(lambda: time.sleep(0.001))()",
    "in a gradient": "lambda: steppe.grad(slow_gradient)(1.0)",
    "in a conversion": "lambda: xp.sin(Slow())",
    "in a copy": "a.numpy",
    "in a sampler": "lambda: steppe.mcmc.sample(lambda x: -x * x, 0.5, seed=0)",
}


def test_exit_is_quiet_with_daemon_threads_at_work(tmp_path):
    script = f"""
    import atexit

    @steppe.custom_gradient
    def slow_gradient(x):
        return x, lambda g: time.sleep(0.001) or g

    class Slow:
        def __steppe_tensor__(self):
            return time.sleep(0.001) or xp.ones(2)

    class Last:
        def __del__(self, sleep=time.sleep, a=a, write=os.write):
            sleep(0.3)  # Lets the threads ask for the GIL.
            write(1, b" %d" % (a.assign_add(1).numpy()[0] > 0))

    import sys
    sys.last_value = Last()  # Dropped once the interpreter has begun to stop.
    for task in ({", ".join(BUSY.values())}):
        forever(task)
    atexit.register(lambda: print(traced() is None, flush=True))
    """
    assert output_of(tmp_path, script) == ["True", "1"]


def test_exit_does_not_wait_for_a_daemon_threads_endless_step(tmp_path):
    script = """
    @steppe.function
    def endless():
        a.assign_add(steppe.while_loop(lambda x: x > 0, xp.cos, xp.array(1, "float32")))

    threading.Thread(target=endless, daemon=True).start()
    time.sleep(0.2)
    print(b.assign_add(1).numpy()[0])
    """
    assert output_of(tmp_path, script) == ["1.0"]
