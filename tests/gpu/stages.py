"""`make gpu-check`: builds steppe, checks it on a card, times it, and writes one report.

It needs no network. What this Python lacks comes from the folder of `make gpu-wheels`. No stage
takes 9 minutes, and one that has passed on these sources is not run again.
"""

import argparse
import contextlib
import hashlib
import json
import os
import platform
import shlex
import signal
import site
import subprocess
import sys
import sysconfig
import time
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build-gpu"
PYTHON = str(WORK / "env/bin/python")
CORES = len(os.sched_getaffinity(0))
STAGE_SECONDS = 530
# The small packages that a machine for deep learning may lack. NumPy, SciPy and h5py it has.
CARRIED = """keras namex optree absl-py rich markdown-it-py mdurl pygments packaging ml_dtypes
    typing-extensions nanobind cmeel cmeel-eigen ninja pytest pytest-xdist execnet iniconfig pluggy
    hypothesis sortedcontainers""".split()
CORE_OPS = (
    "math reductions indexing shapes random nn attention convolution control gradients export"
)
OTHER_OPS = """loops linalg elementary special sequences statistics image ctc fft distributions
    decompositions variable tensor function ownership"""
WORKLOADS = "lstm forecast mlp small convnet albert"


def requirements():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    building = [r for r in settings["build-system"]["requires"] if not r.startswith("scikit")]
    return [*building, *settings["project"]["dependencies"], "ninja", "pytest>=9", "pytest-xdist"]


def download_wheels(folder, python_version):
    platforms = [f"--platform=manylinux_2_{n}_{platform.machine()}" for n in range(17, 29)]
    platforms.append(f"--platform=manylinux2014_{platform.machine()}")
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    wanted = [*requirements(), *CARRIED]
    wanted = [name for name in wanted if not name.startswith("numpy")]
    subprocess.run(
        [*pip, f"--python-version={python_version}", *platforms, "-d", folder, *wanted], check=True
    )


def make_environment():
    """One that sees all of this Python's packages, and takes the missing ones itself."""
    venv.create(WORK / "env", symlinks=True)
    own = sysconfig.get_path("purelib", "venv", {"base": str(WORK / "env")})
    Path(own, "~installed.pth").write_text("\n".join(site.getsitepackages()) + "\n")


def has_module(name):
    return (
        subprocess.run(
            [PYTHON, "-c", f"import importlib.util as u; assert u.find_spec({name!r})"],
            capture_output=True,
        ).returncode
        == 0
    )


def bench(*words, peers=()):
    """The command for a benchmark on the stages' device, beside those peers that are installed."""
    return [PYTHON, "-m", "bench", *words, "--peers", *filter(has_module, peers)]


class Stages:
    """Each public method gives a stage's commands. They stand in the order in which they run."""

    def __init__(self, args):
        self._args = args

    def _pytest(self, files, *options):
        workers = f"--numprocesses={min(CORES, 12)}"
        return [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", workers, *files, *options]

    def _op_tests(self, topics):
        chosen = topics.split()[-1:] if self._args.rehearse else topics.split()
        return self._pytest(f"tests/python/test_{topic}.py" for topic in chosen)

    def _gpu_tests(self):
        """Those that need no stand-in for the driver."""
        files = sorted((ROOT / "tests/gpu").glob("check_*.py"))
        files = [
            f for f in files if not f.stem.endswith(("cuda", "opencl", "emulator", "barriers"))
        ]
        if self._args.device.startswith("cuda"):
            files.append(ROOT / "tests/gpu/check_choosing_cuda.py")
        return ["tests/gpu/check_kernels.py"] if self._args.rehearse else list(map(str, files))

    def _turns(self, cases, peers, *options):
        if self._args.rehearse:
            cases, peers, options = ["small"], [], [*options, "--steps=2"]
        rounds = f"--rounds={1 if self._args.rehearse else 3}"
        return bench("training", *cases, rounds, *options, peers=peers)

    def _twins(self, rows):
        """They have only their full sizes, which are too much for a rehearsal."""
        return [] if self._args.rehearse else [bench("twins", *rows.split())]

    def build(self):
        make_environment()
        pip = [PYTHON, *"-m pip --disable-pip-version-check install --quiet --no-index".split()]
        options = ["-DSTEPPE_PYTHON=ON", "-DSTEPPE_FUZZ=ON", f"-DPython_EXECUTABLE={PYTHON}"]
        options += shlex.split(os.environ.get("CMAKE_FLAGS", ""))
        targets = ["--target", "steppe_python", "random_programs"]
        return [
            [*pip, f"--find-links={self._args.wheels}", *requirements()],
            ["cmake", "-S", ".", "-B", WORK, "-G", "Ninja", "--log-level=WARNING", *options],
            ["cmake", "--build", WORK, f"-j{CORES}", *targets, "--", "--quiet"],
            [PYTHON, "python/develop.py", "link", WORK / "python/steppe"],
        ]

    def kernels(self):
        return [self._pytest(self._gpu_tests())]

    def workloads(self):
        cases = [*WORKLOADS.split(), "albert:mixed_bfloat16"]
        return [self._turns(cases, ["torch", "jax"])]

    def ops(self):
        return [self._op_tests(CORE_OPS)]

    def programs(self):
        count = 4 if self._args.rehearse else 300
        each = -(-count // CORES)
        firsts = " ".join(str(1_000_000 + first) for first in range(0, count, each))
        program = f"{WORK}/tests/fuzz/random_programs --count {each} --first"
        return [["sh", "-c", f"echo {firsts} | xargs -n 1 -P {CORES} {program}"]]

    def sanitizer(self):
        """compute-sanitizer follows only a real CUDA driver."""
        if self._args.rehearse or not self._args.device.startswith("cuda"):
            return []
        run = ["compute-sanitizer", "--target-processes=all", "--error-exitcode=1"]
        run += ["--report-api-errors=no"]
        files = [
            f
            for f in self._gpu_tests()
            if not f.endswith(("_runtime.py", "_counts.py", "choosing_cuda.py"))
        ]
        return [[*run, *self._pytest(files)]]

    def twins(self):
        return self._twins("4 5 6 7")

    def cores(self):
        counts = [str(n) for n in (2**i for i in range(10)) if n < CORES] + [str(CORES)]
        return [self._turns(WORKLOADS.split(), ["torch"], "--device=cpu", "--threads", *counts)]

    def samplers(self):
        """At most 33 runs, which their limit keeps within a stage's time."""
        sizes = "--chains 4 64 1024 --draws 200 --time-limit 15"
        sizes = ("schools --draws 10" if self._args.rehearse else sizes).split()
        on_cpu = bench("sampling", *sizes, "--device=cpu")
        return [bench("sampling", *sizes, peers=["numpyro"]), on_cpu]

    def other_ops(self):
        return [self._op_tests(OTHER_OPS)]

    def other_twins(self):
        return self._twins("1 2 3 8 9 10 11 12 13")


NAMES = [name for name in vars(Stages) if not name.startswith("_")]


def digest_of_sources():
    digest = hashlib.sha256()
    for folder in ("include", "src", "python", "bench", "tests"):
        for file in sorted((ROOT / folder).rglob("*")):
            if file.suffix in (".h", ".cpp", ".py", ".txt"):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def output_of(*command):
    with contextlib.suppress(OSError):
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return ""


def run_commands(commands, log, env):
    """Gives the verdict. Nothing that a command started outlives it."""
    deadline = time.monotonic() + STAGE_SECONDS
    for command in commands:
        options = {"stdout": log, "stderr": log, "start_new_session": True}
        try:
            process = subprocess.Popen(command, cwd=ROOT, env=env, **options)
        except FileNotFoundError:
            return f"FAILED: {command[0]} is not installed"
        try:
            if process.wait(deadline - time.monotonic()) != 0:
                return "FAILED"
        except subprocess.TimeoutExpired:
            return "FAILED: out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return "passed" if commands else "does not apply"


def environment(args):
    env = os.environ | {"STEPPE_DEVICE": args.device, "PYTHONUNBUFFERED": "1"}
    env["PATH"] = os.pathsep.join([str(WORK / "env/bin"), env["PATH"]])
    # There is no such folder, so the peers are those of this Python, which can use the card.
    env["STEPPE_PEERS"] = str(WORK / "peers")
    # JAX is an oracle of the tests, and would take most of the card's memory in each process.
    env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if "install ok" not in output_of("dpkg", "-s", "dataset-fashion-mnist"):
        env["RANDOM_IMAGES"] = "1"
    return env


def write_report(results, args, env):
    packages = output_of(PYTHON, "-m", "pip", "list", "--format=freeze").splitlines()
    telling = ("torch=", "jax=", "keras=", "nvidia-cudnn", "nvidia-cublas", "nvidia-cuda-nvrtc")
    processor = [
        line
        for line in output_of("lscpu").splitlines()
        if line.startswith(("Model name", "Thread"))
    ]
    card = output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    lines = [
        f"# steppe on {args.device}\n",
        *["**A rehearsal: few tests, small sizes, and times that mean nothing.**\n"]
        * args.rehearse,
        f"- Card and driver: {card or 'none that nvidia-smi knows'}",
        f"- Host: {CORES} CPUs; {'; '.join(' '.join(line.split()) for line in processor)}",
        f"- Packages: {', '.join(p for p in packages if p.lower().startswith(telling))}",
        *["- Fashion-MNIST is not installed, so images are random bytes."]
        * ("RANDOM_IMAGES" in env),
        "\n| Stage | Result | Seconds |\n|---|---|---|",
    ]
    for name in NAMES:
        verdict, seconds = results.get(name, ("not run", ""))
        lines.append(f"| {name} | {verdict} | {seconds} |")
    for name in (name for name in NAMES if name in results):
        ending = (WORK / f"{name}.log").read_text(errors="replace").splitlines()[-120:]
        lines += [f"\n## {name}\n", *(f"    {line}" for line in ending)]
    (WORK / "report.md").write_text("\n".join(lines) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(NAMES))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--wheels", type=lambda text: Path(text).resolve(), default=ROOT / "wheels")
    parser.add_argument("--rehearse", action="store_true", help="small enough for the emulator")
    parser.add_argument("--download-for", metavar="PYTHON_VERSION", help="only fill the folder")
    args = parser.parse_args()
    if unknown := set(args.stages) - set(NAMES):
        parser.error(f"the stages are {', '.join(NAMES)}, not {', '.join(sorted(unknown))}")
    if args.download_for:
        return download_wheels(args.wheels, args.download_for)

    WORK.mkdir(parents=True, exist_ok=True)
    record = WORK / "results.json"
    setting = [digest_of_sources(), args.device, args.rehearse]
    earlier = json.loads(record.read_text()) if record.exists() else {}
    results = earlier["results"] if earlier.get("setting") == setting else {}
    env, chosen = environment(args), [n for n in NAMES if n in ("build", *(args.stages or NAMES))]
    for name in chosen:
        if name not in results or results[name][0].startswith("FAILED"):
            began = time.monotonic()
            with (WORK / f"{name}.log").open("w") as log:
                verdict = run_commands(getattr(Stages(args), name)(), log, env)
            results[name] = verdict, round(time.monotonic() - began)
            Path(f"{record}.new").write_text(json.dumps({"setting": setting, "results": results}))
            Path(f"{record}.new").replace(record)
        write_report(results, args, env)
        print("{}: {}, {} s".format(name, *results[name]), flush=True)
        if results["build"][0] != "passed":
            break
    print(f"The report is {WORK / 'report.md'}")
    return int(any(results[name][0].startswith("FAILED") for name in chosen if name in results))


if __name__ == "__main__":
    sys.exit(main())
