"""Trains `small` for 5 epochs. The exit status is 1 below 86% on Fashion-MNIST's test set."""

import os
import sys

os.environ.setdefault("KERAS_BACKEND", "steppe")

import keras
from keras_workloads import fashion, small

REQUIRED = 0.86


def main() -> int:
    keras.utils.set_random_seed(0)
    model, data = small()
    model.fit(**data, epochs=5, verbose=2)
    images, labels = fashion("t10k")
    accuracy = model.evaluate(images / 255, labels, verbose=0, return_dict=True)["accuracy"]
    print(f"Test accuracy on {keras.backend.backend()}: {accuracy:.2%} (needs {REQUIRED:.0%})")
    return int(accuracy < REQUIRED)


if __name__ == "__main__":
    sys.exit(main())
