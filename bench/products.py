"""Large matrix products against the multiply-add peak: python bench/products.py [--size 2048]

The peak and the product take turns, on every instruction set that has fused multiply-adds. On a
shared machine the best turn says what the kernel can do, and the median what the neighbours left.
"""

import argparse
import time
from statistics import median

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import config


def shares_of_peak(dtype: str, size: int, rounds: int) -> tuple[float, list[float]]:
    rng = np.random.default_rng(0)
    a, b = (xp.array(rng.standard_normal((size, size))).astype(dtype) for _ in range(2))
    steppe.evaluate(a, b)
    multiply = steppe.function(xp.matmul)
    multiply(a, b)
    peaks, rates = [], []
    for _ in range(rounds):
        peaks.append(config.measure_peak_flops(dtype))
        began = time.perf_counter()
        multiply(a, b)
        rates.append(2 * size**3 / (time.perf_counter() - began))
    return max(peaks), [rate / max(peaks) for rate in rates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    for isa in config.available_isas()[:-1]:
        config.set_isa(isa)
        for dtype in ["bfloat16"] if isa.endswith("bf16") else ["float32", "float64"]:
            peak, shares = shares_of_peak(dtype, args.size, args.rounds)
            print(
                f"{isa:11}{dtype:9}{config.threads()} threads, peak {peak / 1e9:4.0f} GFLOP/s: "
                f"best {max(shares):.0%}, median {median(shares):.0%}"
            )


if __name__ == "__main__":
    main()
