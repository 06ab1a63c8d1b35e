"""The reference models learn all of Fashion-MNIST."""

from functools import partial

import keras
import pytest

from bench.workloads.keras_models import convnet, fashion, small

# The model and its data, the epochs, and the test accuracy to reach.
TARGETS = {"small": (small, 5, 0.86), "convnet": (partial(convnet, rows=60_000), 10, 0.88)}


def accuracy(name, policy):
    make, epochs, _ = TARGETS[name]
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(policy)
    model, data = make()
    model.fit(**data, epochs=epochs, verbose=0)
    images, labels = fashion("t10k")
    images = images.reshape(-1, *data["x"].shape[1:]) / 255
    return model.evaluate(images, labels, verbose=0, return_dict=True)["accuracy"]


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        ("small", "float32"),
        *(("convnet", x) for x in ("float32", "mixed_bfloat16", "mixed_float16")),
    ],
)
def test_a_model_reaches_its_accuracy(name, policy, in_own_process):
    assert in_own_process(accuracy, name, policy) >= TARGETS[name][2]
