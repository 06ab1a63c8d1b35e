"""Threads that share a card neither wait for each other for ever, nor see each other's values."""

import subprocess
import sys
import threading

import numpy as np

import steppe
import steppe.numpy as xp

DROPPING = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, steppe, steppe.numpy as xp

def sample():
    options = {"warmup": 0, "step_size": 0.3, "adapt_step": "fixed", "seed": 0}
    run = steppe.mcmc.sample(lambda q: -xp.sum(q**2), np.zeros(3), chains=2, draws=100, **options)
    return run.draws

alone = sample()
with ThreadPoolExecutor(2) as threads:
    runs = [threads.submit(sample) for _ in range(2)]
    while not all(run.done() for run in runs):
        steppe.function(lambda x: xp.cumsum(xp.tanh(x.T), axis=0) / 2)(np.ones((3, 3)))
assert all(np.array_equal(run.result(), alone) for run in runs)
"""


def test_programs_are_dropped_while_other_threads_sample(gpu):
    """In a process of its own, as a deadlock would keep the card."""
    program = f"import steppe; steppe.config.set_device({gpu!r})" + DROPPING
    subprocess.run([sys.executable, "-c", program], check=True, timeout=180)


def test_an_upload_waits_for_a_run_that_went_on_after_another_thread_s():
    """The first program reads `x` after its op on the host, during which the other thread runs."""
    matrix = np.random.default_rng(0).normal(size=(150, 150))
    pausing = steppe.function(lambda x: 2 * x + 0 * xp.linalg.eigh(matrix * x[0])[0][0])
    other, next_one = steppe.function(lambda x: x + 1), steppe.function(lambda x: 3 * x)
    for value in np.arange(1.0, 100):
        thread = threading.Timer(0.002, other, [np.ones(3)])
        thread.start()
        doubled = pausing(np.full(8, value))
        next_one(np.full(8, -5.0))
        thread.join()
        assert doubled.tolist() == [2 * value] * 8
