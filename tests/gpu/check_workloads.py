"""Training on a GPU gives the CPU's results, with no op on the host."""

import numpy as np
import pytest
from on_gpu import SMALL, assert_near, counting, workload

import steppe


def on_both(compute):
    with counting() as counts:
        found = compute()
    assert counts.launches > 0
    assert counts.host_ops == 0
    with steppe.device("cpu"):
        return found, compute()


def trained(name, **sizes):
    model, data = workload(name, **sizes)
    logs = model.fit(**data, epochs=2, verbose=0).history
    with steppe.device("cpu"):
        return logs, model.predict(data["x"], data["batch_size"], verbose=0)


@pytest.mark.parametrize("name", SMALL)
def test_a_workload_trains_as_on_the_cpu(name):
    assert_near(*on_both(lambda: trained(name, **SMALL[name])))


@pytest.mark.parametrize(
    "options",
    [{"recurrent_dropout": 0.2, "dropout": 0.1}, {"cell": "GRU", "units": 3, "batch": 4}],
    ids=["a product for each gate", "a tiny GRU"],
)
def test_other_recurrent_layers(options):
    assert_near(*on_both(lambda: trained("lstm", **SMALL["lstm"] | options)))


def test_mixed_precision_with_loss_scaling_and_padding():
    options = SMALL["lstm"] | {"units": 30, "policy": "mixed_float16"}
    found, expected = on_both(lambda: trained("lstm", **options))
    # The CPU rounds to 16 bits less often.
    assert_near(found, expected, 4 * float(np.finfo("float16").eps))
