"""Ten times a workload's rows or length take about ten times the work and the planned memory."""

import pytest
from counting import MACHINES, counted, planned_for

from bench.benchmarks.growth import CASES
from bench.workloads.keras_models import WORKLOADS, first_batches

# A larger step may compute some values twice, to save their memory.
LIMITS = {"product_flops": 11, "elements": 15, "peak_bytes": 11}


def counts(name, arguments):
    with planned_for(MACHINES["2 threads, 1 MiB"]):
        model, data = WORKLOADS[name](**arguments)
        batch = [first_batches(data, 1)[part] for part in "xy"]
        first, later = (counted(lambda: model.train_on_batch(*batch)) for _ in range(2))
    return later | {"peak_bytes": first["peak_bytes"]}


@pytest.mark.parametrize("case", CASES)
def test_a_step_grows_linearly(case, in_own_process):
    (name, grown), (value, fixed) = case.split(":"), CASES[case]
    usual, tenfold = (in_own_process(counts, name, fixed | {grown: n * value}) for n in (1, 10))
    # Attention's work is quadratic in the length.
    for key in ["peak_bytes"] if grown == "length" else LIMITS:
        assert 0 < tenfold[key] <= LIMITS[key] * usual[key], key
