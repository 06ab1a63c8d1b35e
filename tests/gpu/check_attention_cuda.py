"""Attention's kernels at their full tiles, under the real NVRTC. None runs."""

import re

import pytest
from check_cuda import gpu, result_of  # noqa: F401

PROGRAM = """
def step(dtype, depth, **options):
    operands = [xp.array(np.zeros((1, 500, 2, depth), "float32")) for _ in range(3)]
    with steppe.GradientTape() as tape:
        tape.watch(operands)
        result = steppe.nn.dot_product_attention(*(x.astype(dtype) for x in operands), **options)
        loss = xp.sum(xp.square(result))
    np.asarray(xp.stack(tape.gradient(loss, operands)))
    return steppe.config.last_program().count("sweep ")

dropout = {"dropout_rate": 0.1, "dropout_key": np.zeros(2, "uint32")}
mask = np.tri(500, dtype=bool)
sweeps = [
    step("float32", 64, mask=mask, **dropout),
    step("bfloat16", 64, mask=mask, bias=np.zeros((500, 500), "float32"), **dropout),
    step("float16", 128, is_causal=True, attn_logits_soft_cap=30.0),
]
print(json.dumps(sweeps))
"""


@pytest.mark.parametrize(("card", "architecture"), [("t4", 75), ("h100", 90)])
def test_they_compile_without_spills(card, architecture, tmp_path):
    assert min(result_of(PROGRAM, tmp_path, EMULATED_CARD=card)) >= 3
    logs = "".join(log.read_text() for log in tmp_path.glob(f"sm_{architecture}-*.log"))
    assert set(re.findall(r"(\d+) bytes spill stores", logs)) == {"0"}
