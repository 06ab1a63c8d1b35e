import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def main_of(example):
    return runpy.run_path(ROOT / "examples" / "tf" / f"{example}.py")["main"]


def test_two_losses():
    encoder_losses, head_losses, inputs = np.transpose(main_of("two_losses")(32, 10, 16, steps=30))
    assert encoder_losses[-1] < encoder_losses[0] / 2 and head_losses[-1] < head_losses[0]
    assert len(set(inputs)) == 30


def test_albert():
    losses = main_of("albert")(vocabulary=20, length=8, width=32, depth=2, batch=16, steps=80)
    assert np.mean(losses[-10:]) < losses[0] / 2


def test_weighted_mlp():
    history = main_of("weighted_mlp")()
    assert history["val_balanced"][-1] > 0.95
    assert history["val_balanced"] != history["val_accuracy"]


# The mean and the standard deviation of `record_examples.py tensorflow`, and which way
# is better. Other random values make another sample, so it may be worse by three deviations.
ON_TENSORFLOW = {
    "gan": (0.247, 0.017, -1),
    "vae": (19.28, 0.11, -1),
    "masked_sequences": (0.913, 0.015, 1),
    "forecaster": (34.9, 5.1, -1),
}


@pytest.mark.parametrize("example", ON_TENSORFLOW)
def test_quality_is_that_on_tensorflow(example):
    mean, deviation, better = ON_TENSORFLOW[example]
    # Rounding differs between machines, and about one GAN run in ten ends that far out.
    assert any(better * (main_of(example)(seed) - mean) > -3 * deviation for seed in (0, 1))
