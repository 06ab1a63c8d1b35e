"""The process that imports one engine once, and forks a copy of itself for each program.

It runs nothing itself, so every program meets a fresh engine and has a peak memory of its own.
"""

import contextlib
import dataclasses
import functools
import os
import signal
import subprocess
import sys
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import NoReturn

import keras
import keras_workloads as workloads
from memory import PeakGrowth

from twins.pairs import Program, Twin
from twins.rows import COMPARISONS
from twins.rows.common import ON_GPU, engine, wait_for_device


def timed_turn(program: Program) -> float:
    count = program.gradients or (lambda: 0)
    before, began = count(), time.perf_counter()
    program.run()
    wait_for_device()
    return (time.perf_counter() - began) / max(count() - before, 1)


def obey(twin: Twin, orders: Connection) -> NoReturn:
    """Answers each order with a value that is not text, since text reports an error."""
    keras.utils.set_random_seed(0)
    program = twin.prepare()
    growth = PeakGrowth()

    def first_run() -> float:
        began = time.perf_counter()
        (program.first_run or program.run)()
        wait_for_device()
        return time.perf_counter() - began

    actions = {
        "prepare": lambda: None,
        "first run": first_run,
        "result": program.result,
        "warm up": lambda: (program.warm_up or program.run)() is None,
        "turn": lambda: timed_turn(program),
        "memory": (lambda: engine.config.counters().device_peak_bytes / 2**20)
        if ON_GPU
        else growth.mb,
    }
    while True:
        orders.send(actions[orders.recv()]())


def become_worker(twin: Twin, orders: Connection) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    try:
        orders.send(os.getpid())
        obey(twin, orders)
    except EOFError:
        pass
    except Exception:
        orders.send(traceback.format_exc())
    finally:
        os._exit(0)


def main() -> None:
    requests = Connection(int(sys.argv[1]))
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Its client ends it.
    workloads.fashion = functools.cache(workloads.fashion)
    with contextlib.suppress(OSError, subprocess.CalledProcessError):  # Not all rows need it.
        workloads.fashion("train")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests.send(
        [
            dataclasses.replace(c, twins=[dataclasses.replace(t, prepare=None) for t in c.twins])
            for c in COMPARISONS
        ]
    )
    with contextlib.suppress(EOFError):
        while True:
            comparison, twin = requests.recv()
            with Connection(recv_handle(requests)) as orders:
                if os.fork() == 0:
                    requests.close()
                    become_worker(COMPARISONS[comparison].twins[twin], orders)


if __name__ == "__main__":
    main()
