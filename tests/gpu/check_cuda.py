"""The CUDA driver on the emulator, mostly with the real NVRTC, whose kernels do not run there."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
STAND_INS = HERE.parents[1] / "build/tests/gpu"
PRELOAD = f"""
import ctypes
cublas = ctypes.CDLL({str(STAND_INS / "libcublasLt.so.13")!r})
import json, numpy as np, steppe, steppe.numpy as xp
"""


@pytest.fixture(scope="session", autouse=True)
def gpu():
    """In place of the other checks' device."""
    assert (STAND_INS / "libcuda.so.1").exists(), "`make cuda-emulator` builds it"


def emulated(program, cache, **settings):
    paths = os.pathsep.join(map(str, [HERE, HERE.parents[1], HERE.parent / "counts"]))
    own = {"EMULATED_KERNELS": "nvrtc", "STEPPE_KERNEL_CACHE": str(cache), "PYTHONPATH": paths}
    command = [HERE / "emulate", sys.executable, "-c", PRELOAD + program]
    return subprocess.run(command, env=os.environ | own | settings, capture_output=True, text=True)


def result_of(program, cache, **settings):
    done = emulated(program, cache, **settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_products_reach_cublas_as_it_expects_them_and_replay_as_a_graph(tmp_path):
    program = """
rng = np.random.default_rng(0)
errors = []
for equation, a, b, dtype in [
    ("mk,kn->mn", (50, 60), (60, 70), "float32"),
    ("km,nk->mn", (60, 50), (70, 60), "float64"),
    ("mk,nk->nm", (50, 60), (70, 60), "float32"),
    ("bmk,bnk->bmn", (3, 50, 60), (3, 70, 60), "float32"),
]:
    both = steppe.function(lambda a, b, c: [xp.einsum(equation, a, x) for x in (b, c)])
    for _ in range(8):
        x, y, z = (rng.standard_normal(shape).astype(dtype) for shape in (a, b, b))
        errors.append(float(np.abs(np.asarray(both(x, y, z)[1]) - np.einsum(equation, x, z)).max()))
print(json.dumps([max(errors), steppe.config.counters().graph_launches]))
"""
    error, graph_launches = result_of(program, tmp_path, EMULATED_KERNELS="run")
    assert error < 1e-4
    assert graph_launches > 0


def test_a_step_is_one_graph_and_odd_widths_are_padded(tmp_path):
    program = """
from on_gpu import counting, workload
model, data = workload("forecast", "mixed_bfloat16", batch=40, steps=9, rows=1600)
model.fit(**data, verbose=0)
with counting() as counts:
    model.fit(**data, verbose=0)
found = [ctypes.c_int.in_dll(cublas, f"fake_{n}_products").value for n in ("half", "misaligned")]
print(json.dumps([counts.graph_launches, *found]))
"""
    graph_launches, half_products, misaligned = result_of(program, tmp_path)
    assert graph_launches >= 36
    assert half_products > 0
    assert misaligned == 0


def test_the_disk_cache_is_used_and_a_damaged_entry_is_replaced(tmp_path):
    program = "np.asarray(xp.exp(xp.array(np.ones(9)))); print(1)"
    result_of(program, tmp_path)
    (entry,) = tmp_path.glob("*.kernels")
    whole = entry.read_bytes()
    entry.with_suffix(".log").unlink()
    result_of(program, tmp_path)
    assert not entry.with_suffix(".log").exists()
    for damaged in (b"", whole[:-9], whole[:-9] + b"123456789", b"\0" * 99):
        entry.write_bytes(damaged)
        result_of(program, tmp_path)
        assert entry.read_bytes() == whole
    assert result_of(program, entry / "unwritable") == 1


def test_each_rank_takes_its_own_card_and_a_newer_one_gets_ptx(tmp_path):
    program = "np.asarray(xp.exp(xp.array(np.ones(9)))); print(json.dumps(steppe.config.device()))"
    launcher = {"OMPI_COMM_WORLD_SIZE": "8", "OMPI_COMM_WORLD_LOCAL_RANK": "2"}
    card = {"EMULATED_CARDS": "4", "EMULATED_ARCHITECTURE": "990"}
    assert result_of(program, tmp_path, **launcher, **card) == "cuda:2"
    assert len(list(tmp_path.glob("compute_*.kernels"))) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"EMULATED_CARDS": "0"}, "no CUDA-capable device is detected"),
        ({"EMULATED_ARCHITECTURE": "35"}, "steppe[cuda12]"),
    ],
)
def test_what_is_missing_is_named(settings, message, tmp_path):
    assert message in emulated("steppe.config.device()", tmp_path, **settings).stderr
