"""A sampler and a fit on a full card, beside another thread. It prints their errors."""

import json
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
from crowded_card import all_taken_but

import steppe
import steppe.numpy as xp


def fitted(inputs):
    """The predictions of a model whose inputs reach the card one after the other."""
    keras.utils.set_random_seed(0)
    with steppe.device("cpu"):
        given = [keras.Input(x.shape[1:]) for x in inputs]
        model = keras.Model(given, keras.layers.Dense(1)(keras.layers.Add()(given)))
    model.compile(keras.optimizers.SGD(1e-4), "mse")
    model.fit(inputs, inputs[0][:, :1], 16, shuffle=False, verbose=0)
    return model.predict(inputs, 16, verbose=0)


def draws():
    options = {"kernel": "hmc", "steps": 2, "step_size": 0.3, "adapt_step": "fixed", "warmup": 0}
    density, start = lambda q: -xp.sum(q * q), np.zeros(40)
    return steppe.mcmc.sample(density, start, chains=2, draws=40, seed=0, **options).draws


def beside_a_thread_that_fills_the_card(work):
    filled, values = steppe.function(lambda value: xp.zeros(9000, "int32") + value), []
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(work)
        while not result.done():
            values.append(filled(np.int32(len(values))))
    assert all((np.asarray(value) == i).all() for i, value in enumerate(values))
    return result.result()


def errors_when_crowded(free_bytes):
    inputs = list(np.random.default_rng(0).normal(size=(3, 64, 512)).astype("float32"))
    errors = []
    for work in (draws, lambda: fitted(inputs)):
        with steppe.device("cpu"):
            expected = work()
        with all_taken_but(free_bytes):
            errors.append(float(np.abs(beside_a_thread_that_fills_the_card(work) - expected).max()))
    return errors


if __name__ == "__main__":
    print(json.dumps(errors_when_crowded(220_000)))
