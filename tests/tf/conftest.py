import warnings

import pytest

import steppe
import steppe.tf as tf


@pytest.fixture(autouse=True)
def _seeded_and_traced():
    """A test that expects a function to run untraced says so."""
    tf.keras.utils.set_random_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", steppe.UntracedWarning)
        warnings.filterwarnings("ignore", "Do not pass an `input_shape`")
        yield
    tf.keras.mixed_precision.set_global_policy("float32")
    tf.config.run_functions_eagerly(False)
    tf.config.optimizer.set_experimental_options({"auto_mixed_precision": False})
