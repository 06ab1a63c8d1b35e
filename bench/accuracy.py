"""Trains a workload on all of Fashion-MNIST. The exit status is 1 if it misses its test accuracy.

python bench/accuracy.py convnet --policy mixed_bfloat16
"""

import argparse
import os
import sys
from functools import partial

os.environ.setdefault("KERAS_BACKEND", "steppe")

import keras
from keras_workloads import convnet, fashion, small

# The model and its data, the epochs, and the accuracy to reach.
TARGETS = {"small": (small, 5, 0.86), "convnet": (partial(convnet, rows=60_000), 10, 0.88)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="small", choices=TARGETS)
    parser.add_argument("--policy", default="float32")
    args = parser.parse_args()
    make, epochs, required = TARGETS[args.workload]

    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(args.policy)
    model, data = make()
    model.fit(**data, epochs=epochs, verbose=2)
    images, labels = fashion("t10k")
    images = images.reshape(-1, *data["x"].shape[1:]) / 255
    accuracy = model.evaluate(images, labels, verbose=0, return_dict=True)["accuracy"]
    print(
        f"Test accuracy of {args.workload} in {args.policy} on {keras.backend.backend()}: "
        f"{accuracy:.2%} (needs {required:.0%})"
    )
    return int(accuracy < required)


if __name__ == "__main__":
    sys.exit(main())
