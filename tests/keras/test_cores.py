"""The thread count's settings, and the simulator: on programs made by hand, and on real plans."""

import math
import os
import subprocess
import sys
from dataclasses import replace

import pytest

import steppe
from bench.cores.cases import cases_named, plan_for
from bench.cores.kernels import work_of
from bench.cores.machines import avx2, hybrid
from bench.cores.program import Program
from bench.cores.simulator import rounds_of, simulate


def printed_by(script, **settings):
    others = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    output = subprocess.check_output([sys.executable, "-c", script], env=others | settings)
    return list(map(int, output.split()))


def test_the_environment_sets_the_threads():
    script = "import steppe; print(steppe.config.threads())"
    assert printed_by(script, OMP_NUM_THREADS="3,2") == [3]
    assert printed_by(script, OMP_NUM_THREADS="3", STEPPE_THREADS="5") == [5]


def test_a_worker_of_joblib_has_its_parents_plans_and_its_own_limit():
    script = """if True:
    import os, joblib, steppe

    def work():
        before = len(os.listdir("/proc/self/task"))
        steppe.numpy.tanh(steppe.numpy.array([1.0] * 300_000)).numpy()
        return steppe.config.threads(), len(os.listdir("/proc/self/task")) - before

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        print(*joblib.Parallel(2)([joblib.delayed(work)()])[0])
    """
    assert printed_by(script, OMP_NUM_THREADS="3") == [3, 0]


def simulated(machine, *lines, peak=10**10):
    dump = "\n".join(
        ["program: 2 parameters from b0, 1 results from b2", "largest at the peak:", *lines]
    )
    return simulate(dump, machine, len(machine.speeds), peak)


def cycles_of(outcome, kind):
    return replace(outcome, factors={}).by(lambda _, each: each)[kind]


def adding(size, threads, source=0, target=3):
    shared = f"on {threads} threads  @ {source}:{size} {target}:{size}"
    return f"map (1, {size // 4}) b{source} -> b{target} {{add}} {shared}"


def test_slow_cores_claim_fewer_tiles():
    assert rounds_of(5, [1, 1]) == 3
    assert rounds_of(6, [1, 0.5]) == 4
    assert rounds_of(2, [1, 0.5]) == 2


def test_barriers_are_counted_along_one_path():
    outcome = simulated(
        avx2(8),
        adding(4096, 8),
        adding(4096, 1),
        "row blocks: 12 rows in 12 blocks on 4 teams of 2",
        "  for 1 rows:",
        "  | scan over 10 steps",
        f"  |   | {adding(4096, 2)}",
    )
    assert (outcome.barriers, outcome.team_barriers) == (2, 30)


def test_memory_bounds_a_step_whatever_the_cores():
    size, machine = 1 << 30, avx2(64)
    least = 2 * size / machine.memory_bytes_a_cycle(64)
    assert simulated(machine, adding(size, 64)).total() == pytest.approx(least, rel=0.01)
    assert cycles_of(simulated(machine, adding(1 << 20, 64)), "memory") == 0


def test_bytes_pass_between_cores_only_if_they_divide_them_otherwise():
    def passed(threads):
        lines = adding(1 << 16, 4), adding(1 << 16, threads, source=3, target=4)
        return cycles_of(simulated(avx2(4), *lines), "other cores")

    assert passed(4) == 0
    assert passed(1) > 0


def flops_of(steps, rates):
    total = 0
    for step in steps:
        if step.kernel == "product":
            a, *_, out = step.places
            total += 2 * math.prod(out.shape) * a.shape[-1]
            assert sum(work_of(step, rates).cycles.values()) > 0
        elif step.kernel == "row":
            rows, blocks = step.numbers(r"(\d+) rows in (\d+) blocks")
            counts = blocks - rows % blocks, rows % blocks
            total += sum(
                n * flops_of(b.steps, rates) for n, b in zip(counts, step.bodies, strict=False)
            )
        elif step.bodies:
            total += step.numbers(r"over (\d+) steps", 1)[0] * flops_of(step.bodies[0].steps, rates)
    return total


@pytest.mark.parametrize("name", ["lstm,steps=20", "2", "3"])
def test_it_reads_the_products_that_the_engine_counts(name):
    case, machine = next(cases_named([name])), hybrid(16)
    before = steppe.config.counters().product_flops
    plan = plan_for(case, 16, machine)
    counted = steppe.config.counters().product_flops - before
    assert flops_of(Program(plan.dump).steps, machine.rates) == counted
    assert plan.simulated(machine).total() > counted / (sum(machine.speeds) * 32)
