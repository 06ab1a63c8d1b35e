"""The command line: which benchmarks to run, and how."""

import argparse
import os
import re
from types import SimpleNamespace
from typing import Any

from bench.runner.benchmark import Benchmark, Run

ISAS = ["avx512bf16", "avx512", "avx2", "neon", "baseline"]
# These change what is measured.
VARIABLES = """STEPPE_THREADS STEPPE_MEMORY_LIMIT STEPPE_CHECK_NUMERICS OMP_NUM_THREADS XLA_FLAGS
    RANDOM_IMAGES""".split()
USAGE = "python -m bench NAME [CASE...] [NAME [CASE...]]... [options]"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def choices_of(benchmark: Benchmark) -> str:
    others = f", and any that match {benchmark.other_cases}" * bool(benchmark.other_cases)
    return " ".join(benchmark.cases) + others


def parser_for(named: dict[str, Benchmark]) -> argparse.ArgumentParser:
    """With the options of those benchmarks that the command names."""
    parser = argparse.ArgumentParser("bench", USAGE, allow_abbrev=False, conflict_handler="resolve")
    add = parser.add_argument
    add("words", nargs="*", metavar="NAME [CASE...]", help="without any, lists the benchmarks")
    add("--peers", nargs="*", metavar="PEER", help="some, `all`, or none")
    add("--rounds", type=positive)
    add("--isa", choices=ISAS, default=os.environ.get("STEPPE_ISA"), help="avx2 binds peers too")
    add("--device", default=os.environ.get("STEPPE_DEVICE", "cpu"), help="cpu, cuda or opencl")
    add("--install", action="store_true", help="install or update the peers, and run nothing")
    add("--tables", action="store_true", help="write the manual's tables from the results")
    for name, benchmark in named.items():
        peers = " ".join([*benchmark.peers, *(f"[{peer}]" for peer in benchmark.other_peers)])
        summary = f"Cases: {choices_of(benchmark)}. Peers: {peers or 'none'}."
        group = parser.add_argument_group(name, summary)
        for option, (default, text) in benchmark.options.items():
            kind = {
                bool: {"action": "store_true"},
                list: {"nargs": "+", "type": positive},
                int: {"type": positive if default else int},
            }.get(type(default), {"type": type(default)})
            text += f" (default: {default})" * bool(default)
            group.add_argument(f"--{option.replace('_', '-')}", default=None, help=text, **kind)
    return parser


def parse(words: list[str], benchmarks: dict[str, Benchmark]) -> tuple[dict[str, Run], Any]:
    """Gives the runs by name, and the arguments. A bad name ends the program."""
    parser = parser_for({name: each for name, each in benchmarks.items() if name in words})
    args, cases, name = parser.parse_intermixed_args(words), {}, None
    for word in args.words:
        if word in benchmarks:
            cases.setdefault(name := word, [])
        elif name is None:
            parser.error(f"there is no benchmark {word!r}. Choose from: {' '.join(benchmarks)}")
        elif word in benchmarks[name].cases or re.fullmatch(benchmarks[name].other_cases, word):
            cases[name].append(word)
        else:
            parser.error(
                f"{word!r} is neither a benchmark nor a case of {name}, whose cases are: "
                + choices_of(benchmarks[name])
            )
    if args.isa not in [None, *ISAS] or not re.fullmatch(r"cpu|(cuda|opencl)(:\d+)?", args.device):
        parser.error(f"the devices are cpu, cuda and opencl, and STEPPE_ISA is one of {ISAS}")
    known = {name: [*benchmarks[name].peers, *benchmarks[name].other_peers] for name in cases}
    offered = sorted({peer for peers in known.values() for peer in peers})
    if unknown := set(args.peers or []) - {"all", *offered}:
        parser.error(f"the peers here are: {' '.join(offered) or 'none'}; not {' '.join(unknown)}")

    runs = {}
    for name, chosen in cases.items():
        benchmark = benchmarks[name]
        wanted = benchmark.peers if args.peers is None else args.peers
        peers = [peer for peer in known[name] if peer in wanted or "all" in wanted]
        options = {
            option: default if (given := getattr(args, option)) is None else given
            for option, (default, _) in benchmark.options.items()
        }
        chosen = list(dict.fromkeys(chosen or benchmark.cases))
        rounds = args.rounds or benchmark.rounds
        settings = rounds, args.isa, args.device, SimpleNamespace(**options)
        runs[name] = Run(benchmark, chosen, peers, *settings)
    return runs, args


def unusual_settings(run: Run) -> dict[str, Any]:
    """Those that differ from the benchmark's defaults, on which the manual's method rests."""
    benchmark = run.benchmark
    pairs = {
        "cases": ([case for case in run.cases if case not in benchmark.cases], []),
        "peers": (run.peers, list(benchmark.peers)),
        "rounds": (run.rounds, benchmark.rounds),
        "device": (run.device, "cpu"),
        **{name: (os.environ.get(name), None) for name in VARIABLES},
        **{name: (x, benchmark.options[name][0]) for name, x in vars(run.options).items()},
    }
    return {name: value for name, (value, default) in pairs.items() if value != default}
