"""steppe.tf changes nothing for the code that does not use it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import steppe.numpy as xp
import steppe.tf as tf
from steppe import mcmc

BYSTANDER = """
import contextlib, sys, tempfile
import h5py, keras, numpy as np, steppe, steppe.numpy as xp

def show(text):
    try:
        print(text, repr(eval(text)))
    except Exception as error:
        print(text, type(error).__name__)

class Own(keras.optimizers.SGD):
    def __init__(self):
        super().__init__(0.5)
        self.lr = 7

def saved_names():
    model = keras.Sequential([keras.Input((1,), name="x"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam()))
    with tempfile.TemporaryDirectory() as folder:
        model.save_weights(f"{folder}/a.weights.h5")
        names = []
        with h5py.File(f"{folder}/a.weights.h5") as file:
            file.visit(names.append)
    return names, model.optimizer.built

def second_model():
    optimizer = keras.optimizers.Adam()
    for _ in range(2):
        optimizer.apply([xp.ones(())], [keras.Variable(1.0)])

def rate_after_setting_lr():
    optimizer = keras.optimizers.SGD(0.5)
    optimizer.lr = 0.25
    return optimizer.learning_rate.numpy(), optimizer.lr

x, ids = xp.ones((2, 2), "float32"), xp.arange(2) + 1_700_000_000
layer = keras.layers.Dense(1, kernel_initializer="ones")
for line in '''
ids - 1.7e9 | ids / 3 | x * np.float64(0.1) | x * ids | (x > 0) * 1.0 | x[[1, 0]] | x // 0.1
x == xp.ones(3) | type(x.shape) | x.shape == [2, 2] | x.dtype | x.sum().numpy() | hasattr(x, "ref")
steppe.function(lambda a: a * np.sqrt(2))(x) | type(layer(x)) | layer(x) * np.float64(0.1)
type(layer.kernel.shape) | keras.Variable(1.0).numpy() | keras.losses.Huber()(x, x) * np.ones(1)
keras.optimizers.Adam(lr=0.5) | keras.Sequential(layer) | Own().lr | Own().learning_rate.numpy()
hasattr(keras.Sequential(), "compiled_loss") | hasattr(keras.optimizers.SGD(), "minimize")
saved_names() | second_model() | rate_after_setting_lr()
'''.strip().splitlines():
    for text in line.split(" | "):
        show(text)
"""


def test_a_program_prints_the_same_beside_a_module_that_uses_it(tmp_path):
    Path(tmp_path, "user.py").write_text("import steppe.tf as tf\ntf.ones(1) * 2\n")
    outputs = [
        subprocess.run(
            [sys.executable, "-c", start + BYSTANDER],
            env=os.environ | {"KERAS_BACKEND": "steppe"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
        ).stdout.splitlines()
        for start in ("", "import user, steppe.tf as tf")
    ]
    assert outputs[0] == outputs[1]
    assert outputs[0][0] == "ids - 1.7e9 Tensor([0., 1.], dtype=float64)"


def test_steppes_tensors_keep_numpys_rules_in_a_module_that_uses_it():
    ours, theirs = xp.ones((2, 2), "float32"), tf.ones((2, 2))
    assert ((ours * np.ones(2)).dtype, (theirs * np.ones(2)).dtype) == ("float64", "float32")
    assert (ours[[1, 0]].shape, theirs[[1, 0]].shape) == ((2, 2), ())
    assert ((ours + theirs) * np.ones(2)).dtype == tf.float32


def test_a_density_keeps_float64_in_a_module_that_uses_it():
    data = {"t": tf.range(1_700_000_000, 1_700_000_004), "y": np.arange(4.0)}

    def density(slope, d):
        return mcmc.logp.normal(d["y"], slope * (d["t"] - 1.7e9), 0.01).sum()

    draws = mcmc.sample(density, 0.0, data=data, seed=0, chains=1, draws=1000).draws
    assert abs(draws.mean() - 1) < 0.01
