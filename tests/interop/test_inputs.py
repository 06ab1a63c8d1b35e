"""`fit` with other libraries' tensors and data sets, and with TensorBoard."""

import gzip
import json

import jax.numpy as jnp
import keras
import numpy as np
import pytest
import scipy.sparse
import tensorflow
import torch

_rng = np.random.default_rng(0)
X, Y = _rng.standard_normal((20, 3), "float32"), _rng.integers(2, size=20)


def trained(*data, **options):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    history = model.fit(*data, validation_data=data, epochs=2, shuffle=False, verbose=0, **options)
    return [history.history["val_loss"], model.predict(data[0], verbose=0), *model.get_weights()]


def tf_dataset():
    return tensorflow.data.Dataset.from_tensor_slices((X, Y)).batch(8)


def data_loader(**options):
    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    return torch.utils.data.DataLoader(rows, batch_size=8, **options)


INPUTS = {
    "tf.Tensor": lambda: (tensorflow.constant(X), tensorflow.constant(Y)),
    "jax.Array": lambda: (jnp.array(X), jnp.array(Y)),
    "torch.Tensor": lambda: (torch.tensor(X, requires_grad=True), torch.tensor(Y)),
    "scipy.sparse": lambda: (scipy.sparse.csr_matrix(X), Y),
    "tf.data": lambda: (tf_dataset(),),
    "tf.data of unknown length": lambda: (tf_dataset().filter(lambda x, y: True),),
    "DataLoader": lambda: (data_loader(),),
    "DataLoader with a worker": lambda: (data_loader(num_workers=1),),
}


@pytest.mark.parametrize("name", INPUTS)
def test_an_input_equals_arrays(name):
    data = INPUTS[name]()
    found = trained(*data, batch_size=8 if len(data) == 2 else None)
    for a, b in zip(found, trained(X, Y, batch_size=8), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-7)


def test_tensorboard_logs_and_profiles(tmp_path):
    board = keras.callbacks.TensorBoard(
        tmp_path, histogram_freq=1, write_images=True, update_freq=1, profile_batch=(2, 4)
    )
    trained(X, Y, batch_size=8, callbacks=[board])
    tags = {
        value.tag
        for path in tmp_path.glob("*/events.*")
        for event in tensorflow.compat.v1.train.summary_iterator(str(path))
        for value in event.summary.value
    }
    assert {"batch_loss", "epoch_loss", "evaluation_loss_vs_iterations"} <= tags
    (run,) = (tmp_path / "train/plugins/profile").iterdir()
    events = json.loads(gzip.decompress((run / "steppe.trace.json.gz").read_bytes()))["traceEvents"]
    assert [event["name"] for event in events] == ["batch 1", "batch 2", "batch 0"]
    assert all(event["args"]["product_flops"] > 0 for event in events)
    assert "product" in (run / "steppe.program.txt").read_text()


@pytest.mark.parametrize("batch_size", [1, 2, 8])
@pytest.mark.parametrize("nest", [lambda x: x, lambda x: {"x": x}], ids=["bare", "dict"])
def test_a_data_loader_of_inputs_alone_gives_every_row(nest, batch_size):
    inputs = keras.Input((3,), name="x")
    model = keras.Model(nest(inputs), 2 * inputs)
    loader = torch.utils.data.DataLoader([nest(row) for row in torch.tensor(X)], batch_size)
    np.testing.assert_array_equal(model.predict(loader, verbose=0), 2 * X)
