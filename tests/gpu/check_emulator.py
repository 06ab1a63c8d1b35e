"""The emulator computes what a card would, and finds the faults that it is there to find."""

import os
import subprocess
import sys
from ctypes import c_size_t, memset
from pathlib import Path

import numpy as np
import pytest
import raw_cuda
from raw_cuda import call, download, made, run

T = np.arange(64)


@pytest.fixture(autouse=True)
def gpu():
    """In place of the other checks' device: a context that no fault has spoiled."""
    raw_cuda.open_card()


def exchange_between_blocks(before="__threadfence();", after="__threadfence();", waits=True):
    return f"""
    for (int step = 1; step <= 3; ++step) {{
      x[64 * b + t] = step * (64 * b + t);
      for (int half = 0; half < 2; ++half) {{
        __syncthreads();
        if (t == 0) {{
          {before}
          atomicAdd(x + 256, 1);
          while ({int(waits)} && *(volatile int*)(x + 256) < 4 * (2 * step + half - 1)) {{}}
          {after}
        }}
        __syncthreads();
        if (half == 0) s[t] = x[(64 * b + t + 64) % 256];
      }}
    }}
    x[64 * b + t] = s[t];"""


TOGETHER = {"blocks": 4, "cooperative": True, "words": 257}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("s[t] = t; __syncthreads(); x[t] = s[63 - t];", 63 - T),
        ("s[t] = t; __syncwarp(); x[t] = s[t ^ 31];", T ^ 31),
        ("s[t] = t; __syncwarp(3u << (t & 30)); x[t] = s[t ^ 1];", T ^ 1),
        ("((char*)s)[t] = t; __syncthreads(); x[t] = s[t / 4] >> t % 4 * 8 & 255;", T),
        ("x[t] = __syncthreads_count(t % 3 == 0);", 22 + 0 * T),
        ("if (t > 40) return; __syncthreads(); x[t] = 1;", T <= 40),
        ("x[t] = __shfl_xor_sync(~0u, t + 0.5, 5) * 2;", 2 * (T ^ 5) + 1),
        ("x[t] = __shfl_down_sync(~0u, t, 3, 8);", np.where(T % 8 < 5, T + 3, T)),
        ("x[t] = __shfl_up_sync(~0u, t, 3);", np.where(T % 32 < 3, T, T - 3)),
        ("x[t] = __shfl_sync(~0u, t, 18, 16);", T // 16 * 16 + 2),
        ("x[t] = __ballot_sync(~0u, t == 1 || t == 34);", np.where(T < 32, 2, 4)),
        ("atomicAdd(x, t); x[1] = 7;", np.select([T == 0, T == 1], [T.sum(), 7])),
        ("if (t < 16) ((int4*)x)[t] = make_int4(t, t, t, t);", T // 4),
    ],
)
def test_threads_work_together(body, expected):
    np.testing.assert_array_equal(run(body)[:64], expected)


def test_blocks_meet_at_a_grid_barrier():
    found = run(exchange_between_blocks(), **TOGETHER)
    np.testing.assert_array_equal(found[:256], 3 * np.roll(np.arange(256), -64))


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("s[t] = t;\nx[t] = s[63 - t];", {}, r"(?s)race on .* shared memory.*s\[t\] = t;"),
        ("s[t] = t; __syncwarp(); x[t] = s[63 - t];", {}, "race"),
        ("s[t] = t; __shfl_sync(~0u, 0, 0); x[t] = s[t ^ 1];", {}, "race"),
        ("s[t] = t; __syncthreads(); x[t] = s[0]; if (t == 0) s[0] = 1;", {}, "race"),
        ("if (t == 1) ((char*)s)[1] = 0; if (t == 40) x[0] = s[0];", {}, "race"),
        ("x[t] = b;", {"blocks": 2}, "race on .* in a buffer"),
        (exchange_between_blocks(waits=False), TOGETHER, "race"),
        (exchange_between_blocks(before=""), TOGETHER, "race"),
        (exchange_between_blocks(after=""), TOGETHER, "race"),
        (exchange_between_blocks(), TOGETHER | {"cooperative": False}, "not cooperative"),
        ("x[t + 193] = 0;", {}, r"(?s)out of bounds: byte 1024 of 1024.*x\[t \+ 193\]"),
        ("s[t] = x[t - 1];", {}, "out of bounds: byte -4"),
        ("s[t + 1] = 0;", {}, "out of bounds: byte 256 of 256 in shared memory"),
        ("*(int*)8 = 0;", {}, "an address in no buffer"),
        ("const int4 v = *(int4*)(x + 2); s[t] = v.x;", {}, "misaligned: byte 8"),
        ("if (t < 32) __syncthreads();\nelse __syncthreads();", {}, "divergent barrier"),
        ("if (t == 3) __syncthreads(); else __syncwarp();", {}, "deadlock"),
        ("int own[2] = {}; x[t] = own[t];", {}, "overruns an array of its own"),
        ("x[t] = t * 0x7000000;", {}, "overflows a signed integer"),
        ("x[t] = 1u << t;", {}, "shifts too far"),
        ("x[t] = 1 / t;", {}, "divides an integer by 0"),
        ("emulator::copy_later(s + t, x, 4, 4); __syncthreads(); x[t + 1] = s[t ^ 1];", {}, "race"),
        ("int own[t + 1]; x[0] = own[0] = 0;", {}, "NVRTC refuses"),
        ("", TOGETHER | {"blocks": 5, "threads": 256}, "too many blocks"),
        ("", {"shared": 50_000}, "too much shared memory"),
        ("", {"threads": 1056}, "a block of 1056 threads"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_fault_is_named(body, options, message):
    with pytest.raises(RuntimeError, match=message):
        run(body, **options)


def run_apart(body, **settings):
    program = f"from raw_cuda import *; open_card(); print(run({body!r}).sum())"
    place = {"cwd": Path(__file__).parent, "env": os.environ | settings}
    return subprocess.run([sys.executable, "-c", program], capture_output=True, **place)


def test_bank_conflicts_and_scattered_sectors_are_counted(tmp_path):
    body = """
    if (t < 32) s[2 * t] = 0;
    x[4 * t] = 0;"""
    run_apart(body, EMULATED_TRAFFIC=str(tmp_path / "traffic"))
    sectors, passes = (tmp_path / "traffic").read_text().splitlines()
    assert sectors.startswith("2 requests take 32 for 8 sectors") and sectors.endswith("t] = 0;")
    assert passes.startswith("1 requests take 2 for 1 passes")


def test_a_wait_can_be_left_out(tmp_path):
    body = """
    s[t] = x[t] += t;
    __syncthreads();  // until all have written
    const int other = s[63 - t];
    __syncwarp();  // until nothing
    x[64 + t] += other;"""
    assert b"race" in run_apart(body, EMULATED_WITHOUT="until all have written").stderr
    report = tmp_path / "needed"
    assert int(run_apart(body, EMULATED_MUTATIONS=str(report)).stdout) == 2 * T.sum()
    assert report.read_text() == "until all have written\n"


def test_fresh_memory_is_poisoned():
    found = run("if (t < 9) x[t] = s[t];", zeroed=False)
    assert np.isnan(found.view("float32")).all()


def test_blocks_and_warps_advance_unevenly():
    body = """
    for (int i = 0; i < 9; ++i) __syncthreads();
    if (t % 32 == 0) x[1 + atomicAdd(x, 1)] = 2 * b + t / 32;"""
    assert {run(body, **TOGETHER)[1] for _ in range(100)} == set(range(8))


def test_an_asynchronous_copy_lands_only_when_it_is_awaited():
    body = """
    x[t] = t;
    emulator::copy_later(s + t, x + t, 4, t < 60 ? 4 : 0);
    emulator::commit_copies();
    emulator::await_copies(1);
    x[64 + t] = s[t];
    emulator::await_copies(0);
    x[128 + t] = s[t];"""
    np.testing.assert_array_equal(run(body)[64:192], [*[-1] * 64, *T * (T < 60)])


def test_fragments_multiply_as_matrices():
    body = """
    unsigned short* const h = (unsigned short*)s;
    for (int i = t; i < 384; i += 32) h[i] = emulator::round_to_float16(i * i % 11 - 5);
    __syncwarp();
    unsigned left[4], right[2];
    float c[4] = {1, 1, 1, 1};
    emulator::load_matrices(left, 4, h + t % 16 * 16 + t / 16 * 8, false);
    emulator::load_matrices(right, 2, h + 256 + t % 16 * 8, true);
    emulator::multiply_fragments(emulator::kFloat16, 16, c, left, right, c);
    for (int i = 0; i < 4; ++i) x[i / 2 * 64 + 2 * t + i % 2] = c[i];"""
    a, b = np.split(np.arange(384) ** 2 % 11 - 5, [256])
    found = run(body, threads=32, shared=768, words=128).reshape(16, 8)
    np.testing.assert_array_equal(found, a.reshape(16, 16) @ b.reshape(16, 8) + 1)


def test_float16_rounds_as_numpy_does():
    """Each finite value, and the points a quarter, half and three quarters of the way on."""
    body = """
    const int i = 64 * b + t;
    const float low = emulator::widen_float16(i / 4), high = emulator::widen_float16(i / 4 + 1);
    x[i] = emulator::round_to_float16(-low - (min(high, 65536.f) - low) * (i % 4) / 4);"""
    values = np.append(np.arange(0x7C00, dtype="uint16").view("float16").astype("float64"), 65536)
    between = values[:-1, None] + np.diff(values)[:, None] * np.arange(4) / 4
    with np.errstate(over="ignore"):
        expected = (-between.ravel()).astype("float16").view("uint16")
    np.testing.assert_array_equal(run(body, blocks=0x7C0, words=expected.size), expected)


@pytest.mark.parametrize("left_out", [None, "reader", "writer"])
def test_a_missing_wait_between_streams_shows(left_out):
    size = c_size_t(4)
    streams = {name: made("cuStreamCreate", 1) for name in ("reader", "writer")}
    source, copy = (made("cuMemAlloc_v2", size) for _ in range(2))
    pinned, event = made("cuMemHostAlloc", size, 0), made("cuEventCreate", 0)

    def hold(name, other):
        call("cuEventRecord", event, streams[other])
        if name != left_out:
            call("cuStreamWaitEvent", streams[name], event, 0)

    def is_right(value):
        memset(pinned, value, 4)
        call("cuMemcpyHtoDAsync_v2", source, pinned, size, streams["writer"])
        hold("reader", "writer")
        call("cuMemcpyDtoDAsync_v2", copy, source, size, streams["reader"])
        hold("writer", "reader")
        call("cuMemsetD8Async", source, 0, size, streams["writer"])
        found = download(copy, 1, streams["reader"])
        call("cuCtxSynchronize")
        return found[0] == value * 0x01010101

    assert all(map(is_right, range(1, 100))) == (left_out is None)
