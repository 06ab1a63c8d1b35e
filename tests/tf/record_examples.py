"""The quality that the examples on real data reach over several seeds, for test_examples.py.

    python tests/tf/record_examples.py steppe
    python tests/tf/record_examples.py tensorflow

On TensorFlow, only the line `import steppe.tf as tf` is changed.
"""

import argparse
import contextlib
import io
import os
import statistics
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "examples" / "tf"
EXAMPLES = ["gan", "vae", "masked_sequences", "forecaster"]


def load(example, framework):
    source = (FOLDER / f"{example}.py").read_text()
    if framework == "tensorflow":
        source = source.replace("import steppe.tf as tf", "import tensorflow as tf")
    names = {"__name__": example}
    # TensorFlow's AutoGraph reads the functions' source from the file, whose lines still match.
    exec(compile(source, FOLDER / f"{example}.py", "exec"), names)
    return names["main"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=["steppe", "tensorflow"])
    parser.add_argument("--examples", nargs="+", choices=EXAMPLES, default=EXAMPLES)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    os.environ["KERAS_BACKEND"] = args.framework

    for example in args.examples:
        train = load(example, args.framework)
        with contextlib.redirect_stdout(io.StringIO()):
            figures = [float(train(seed)) for seed in range(args.seeds)]
        spread = statistics.stdev(figures) if args.seeds > 1 else 0
        each = " ".join(f"{figure:.4f}" for figure in figures)
        print(f"{example}: {statistics.mean(figures):.4f} ± {spread:.4f} ({each})", flush=True)


if __name__ == "__main__":
    main()
