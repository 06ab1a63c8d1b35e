"""Times the installed C++ library: serving `small`, and training `lstm` beside Keras.

    make build && .venv/bin/python bench/cpp_api.py [--rounds 3] [--folder FOLDER]

It installs build/ into the folder and builds bench/cpp against that. With `--rounds 0` it only
prepares, and a later run in the same folder only measures.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def result_of(*command, **environment):
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def prepare(folder):
    settings = [f"-DCMAKE_PREFIX_PATH={folder}", "-DCMAKE_BUILD_TYPE=Release"]
    for arguments in (
        ["--install", HERE.parent / "build", "--prefix", folder],
        ["-S", HERE / "cpp", "-B", folder, *settings],
        ["--build", folder],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    from keras_workloads import small

    model, data = small()
    model.fit(**data, verbose=0)
    model.export(folder / "small.steppe", format="steppe", verbose=False)


def measure(folder, rounds):
    def show(name, results):
        medians = {key: statistics.median(r[key] for r in results) for key in results[0]}
        print(json.dumps({"case": name} | medians))

    for rows, threads in ((1, ""), (1, "1"), (64, "")):
        command = (folder / "latency", folder / "small.steppe", str(rows))
        name = f"small, {rows} row(s), {threads or 'all'} thread(s)"
        setting = {"STEPPE_THREADS": threads} if threads else {}
        show(name, [result_of(*command, **setting) for _ in range(rounds)])
    sides = {
        "C++": [folder / "lstm"],
        "Keras": [sys.executable, HERE / "keras_workloads.py", "lstm"],
    }
    pairs = [
        {side: result_of(*run)["step_ms"] for side, run in sides.items()} for _ in range(rounds)
    ]
    show("lstm, ms a step", pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    os.environ["KERAS_BACKEND"] = "steppe"
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.folder or Path(scratch)).resolve()
        if args.rounds == 0 or not (folder / "small.steppe").exists():
            prepare(folder)
        if args.rounds > 0:
            measure(folder, args.rounds)


if __name__ == "__main__":
    main()
