"""Programs larger than OpenCL's largest buffer, on a PoCL that has 1 GB and buffers of 256 MB."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import json
import numpy as np
import steppe
import steppe.numpy as xp

def refusal(fn, *arguments):
    try:
        steppe.function(fn)(*arguments)
    except MemoryError as error:
        return str(error)

def spread(column, row):
    # Both exist at once, since each is read through a view after the other has been made.
    first, second = xp.cumsum(column + row, axis=0), xp.cumsum(column - row, axis=0)
    # A slice at the end would spare all but its columns.
    return (first[-1] * second[-2])[row[:3]]

column, row = np.ones((4, 1), "int64"), np.arange(4_400_000)
found = {"spread": steppe.function(spread)(column, row).tolist()}
found["workspace"] = steppe.config.last_workspace_bytes()

count = steppe.Variable(0)
def too_wide(column, row):
    count.assign(count + 1)
    return spread(xp.tile(column, (2, 1)), row)

found |= {"refusal": refusal(too_wide, column, row), "count": int(count.value())}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found():
    small = {"STEPPE_DEVICE": "opencl", "OCL_ICD_VENDORS": "pocl.icd", "POCL_MEMORY_LIMIT": "1"}
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, env=os.environ | small, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_workspace_is_split_over_several_buffers(found):
    assert found["workspace"] > 256 << 20
    assert found["spread"] == [12 * (1 + i) * (1 - i) for i in range(3)]


def test_a_tensor_that_no_buffer_holds_is_named_and_no_variable_changes(found):
    assert "largest buffer of opencl:0, which is 268.4 MB" in found["refusal"]
    assert "281.6 MB: int64" in found["refusal"]
    assert found["count"] == 0
