"""A thread's work in one step: cycles by kind at a machine's rates, and the bytes that it uses."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from bench.cores.caches import Cut
from bench.cores.program import Place, Step, Use
from steppe._engine import plan_overrides

# Cycles for a vector. The fit corrects these and the other small numbers here.
FUNCTIONS = dict.fromkeys(("exp", "expm1", "log", "log1p", "sigmoid", "tanh"), 10) | dict.fromkeys(
    ("erf", "erfc", "erfinv", "sin", "cos", "tan", "power", "arctan2", "lgamma"), 20
)
DIVISIONS = {"divide", "divide_or_zero", "sqrt", "rsqrt", "reciprocal"}
# Kernels that share a cost for each byte. All those that are not named share another.
KINDS = {
    "pack": "packing",
    "collect": "packing",
    "reduce": "folds",
    "pick_at_max": "windows",
    "add_at_max": "windows",
    "add_windows": "windows",
    "gather": "gathers",
    "scatter": "scatters",
    "rfft": "transforms",
    "rfft_transposed": "transforms",
}
# A product's register tile has this many rows and this much depth.
TILE_ROWS, TILE_DEPTH = 6, 512


@dataclass
class Work:
    """That of one of the step's threads, if all are equally fast."""

    # Of all threads together. With 0, they follow from the cycles.
    tiles: int = 0
    barriers: int = 1
    cycles: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    # The bytes of each that a thread uses in all, and how the threads divide it.
    uses: list[tuple[Use, float, Cut]] = field(default_factory=list)
    # It runs in one of so many iterations.
    period: int = 1


def work_of(step: Step, rates: plan_overrides.Rates) -> Work:
    if step.kernel == "product" and len(step.uses) >= 3 and "side by side" not in step.text:
        return product(step, rates)
    threads = step.threads
    work = Work()
    largest = max((use.bytes for use in step.uses), default=0)
    for use in step.uses:
        # A much smaller operand is repeated for every tile.
        is_cut = use.is_written or use.bytes * threads > largest or step.kernel != "map"
        by_columns = use.is_strided != (step.kernel in ("pack", "collect"))
        cut = Cut(threads, 1, by_columns and threads > 1) if is_cut else Cut(1, threads)
        work.uses.append((use, use.bytes / cut.parts, cut))
    moved = sum(use.bytes for use in step.uses) / threads
    if step.kernel == "map":
        add_chain(work, step, rates, moved)
        return work
    places = step.places
    work.cycles[KINDS.get(step.kernel, "other kernels")] += moved / rates.copied_bytes
    if step.kernel == "reduce" and places[0].shape[-1] == 1:
        work.cycles["rows of folds"] += 10 * places[0].shape[0] / threads
    elif step.kernel == "product":
        terms = math.prod(places[-1].shape) * places[0].shape[-1]
        work.cycles["small products"] += terms / rates.lanes / threads
    elif "fft" in step.kernel:
        length = max(place.shape[-1] for place in places)
        work.cycles["transforms"] += moved * math.log2(length) / 4 / rates.lanes
    elif step.kernel == "sum_products":
        terms = math.prod(map(max, zip(*(place.shape for place in places), strict=False)))
        work.cycles["small products"] += terms / rates.lanes / threads
    return work


def add_chain(work: Work, step: Step, rates: plan_overrides.Rates, moved: float) -> None:
    head, _, ops = step.text.partition("{")
    shape = [int(n) for n in head[head.index("(") + 1 : head.index(")")].split(",") if n.strip()]
    names = ops.partition("}")[0].split()
    rows = math.prod(shape[:-1]) / step.threads
    vectors = max(math.prod(shape) / step.threads / rates.lanes, 1)
    cycles = work.cycles
    cycles["loads and stores"] += moved / rates.first_bytes
    cycles["operands' starts"] += 10 * len(step.uses)
    cycles["rows of chains"] += rows * len(step.uses) * (shape[-1] < 128)
    cycles["strided copies"] += sum(u.bytes for u in step.uses if u.is_strided) / 4 / step.threads
    for name in names:
        if name in FUNCTIONS:
            cycles["functions"] += FUNCTIONS[name] * vectors
            cycles["operands' starts"] += 30
        elif name in DIVISIONS:
            cycles["divisions"] += 4 * vectors
        elif "random" in name or "threefry" in name:
            cycles["random bits"] += 30 * vectors
        elif name == "sum":
            cycles["sums in chains"] += 4 * vectors
        else:
            cycles["arithmetic"] += vectors * rates.lanes / rates.cheap_elements


def is_transposed(matrix: Place) -> bool:
    return bool(matrix.strides) and matrix.strides[-1] != 1 and matrix.shape[-1] > 1


def grid_of(step: Step) -> tuple[int, int, int, int]:
    """Among how many threads the batch, the rows, the depth and the columns are cut."""
    rows, columns = step.numbers(r" as (\d+)x(\d+)", 1, 1)
    rest = step.threads // (rows * columns)
    return (1, rows, rest, columns) if " by depth" in step.text else (rest, rows, 1, columns)


def product(step: Step, rates: plan_overrides.Rates) -> Work:
    a, b, *_, out = step.places
    (period,) = step.numbers(r" every (\d+) steps", 1)
    count, m, k, n = math.prod(out.shape[:-2]), a.shape[-2], a.shape[-1] * period, b.shape[-1]
    by_batch, down, by_depth, across = grid_of(step)
    work = Work(period=period, barriers=1 + (by_depth > 1))
    (work.tiles,) = step.numbers(r" in (\d+) tiles", step.threads)

    has_addend = " + b" in step.text
    left, right, *results = step.uses[-3 - has_addend :]
    cuts = [
        (left, Cut(by_batch * down * by_depth, across, is_transposed(a) and down > 1)),
        (right, Cut(by_batch * by_depth * across, down, not is_transposed(b) and across > 1)),
        *((use, Cut(by_batch * down * across, 1, across > 1)) for use in results),
    ]
    work.uses = [(use, use.bytes * period / cut.parts, cut) for use, cut in cuts]

    count, m, k = math.ceil(count / by_batch), math.ceil(m / down), math.ceil(k / by_depth)
    vectors = math.ceil(math.ceil(n / rates.lanes) / across)
    cycles = work.cycles
    cycles["products' starts"] += 100 * count
    if n == 1:
        cycles["products with vectors"] += count * m * k / rates.lanes
        return work
    if m == 1 and vectors >= 8 and not is_transposed(b) and right.buffer == b.buffer:
        cycles["products with vectors"] += count * k * vectors
        return work
    each = 2 * rates.lanes / rates.flops
    cycles["multiply-adds"] += count * m * k * vectors * each
    # With few rows or one vector of columns, a tile waits for its sums or its loads.
    if m < TILE_ROWS:
        cycles["few rows"] += count * k * vectors * each * max(4 - m, 0)
    else:
        cycles["last rows"] += count * k * vectors * each * max(4 - (m % TILE_ROWS or 4), 0)
    cycles["narrow tiles"] += count * m * k * each * (vectors % 2) / 2
    cycles["tiles' ends"] += 2 * count * m * vectors * math.ceil(k / TILE_DEPTH)
    if right.buffer == b.buffer:
        kind = "transposing" if is_transposed(b) else "packing in products"
        cycles[kind] += 2 * count * k * vectors
    if is_transposed(a) and left.buffer == a.buffer:
        cycles["transposed operands"] += count * m * k * vectors * each / 10
    if by_depth > 1:
        cycles["adding shares"] += 3 * results[-1].bytes / rates.second_bytes
    return work
