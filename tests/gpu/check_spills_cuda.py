"""Kernels of full size compile under the real NVRTC without spilling registers. None runs."""

import re

import pytest
from check_cuda import gpu, result_of  # noqa: F401

WORKLOADS = """
import keras
from bench.workloads import posteriors
from on_gpu import counting, workload

def train(*names, **sizes):
    model, data = workload(*names, **sizes)
    batch = [keras.tree.map_structure(lambda a: a[: data["batch_size"]], data[k]) for k in "xy"]
    model.train_on_batch(*batch)
    model.test_on_batch(*batch)

with counting() as counts:
    for name in ("lstm", "forecast", "small", "convnet", "albert"):
        train(name)
    train("mlp", rows=2048, held_out=1)
    train("lstm", "mixed_float16", recurrent_dropout=0.1)
    train("albert", "mixed_bfloat16", depth=1, rate=0.1)
    for make in posteriors.WORKLOADS.values():
        density, size = make(xp, np.random.default_rng(0))
        steppe.mcmc.sample(density, np.zeros(size), chains=1, warmup=0, draws=1, max_tree_depth=1)
print(json.dumps(vars(counts)))
"""


LOOPS = """
from keras import layers
from on_gpu import counting

def step(layer, batch):
    x = xp.array(np.zeros((batch, 50, 40), "float32"))
    with steppe.device("cpu"):
        layer.build(x.shape)
        steppe.evaluate()

    @steppe.function
    def gradients(x):
        with steppe.GradientTape() as tape:
            loss = xp.sum(layer(x, training=True) ** 2)
        return tape.gradient(loss, layer.trainable_variables)

    gradients(x)
    return steppe.config.last_program().count("steps in one kernel")

with counting() as counts:
    loops = [
        step(layers.LSTM(32), 4096),
        step(layers.LSTM(150, recurrent_dropout=0.1), 600),
        step(layers.LSTM(128, dtype="mixed_float16"), 256),
        step(layers.LSTM(512), 32),
        step(layers.GRU(256), 64),
        step(layers.SimpleRNN(77), 9),
    ]
print(json.dumps([vars(counts), loops]))
"""

ATTENTION = """
from on_gpu import counting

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
with counting() as counts:
    sweeps = [
        step("float32", 64, mask=mask, **dropout),
        step("float32", 128),
        step("bfloat16", 64, mask=mask, bias=np.zeros((500, 500), "float32"), **dropout),
        step("float16", 128, is_causal=True, attn_logits_soft_cap=30.0),
    ]
print(json.dumps([vars(counts), sweeps]))
"""

ARCHITECTURES = {"t4": 75, "a100": 80, "a10": 86, "l4": 89, "h100": 90}


def assert_no_spills(cache, card, counts):
    """Every kernel is in NVRTC's reports, with the functions that it calls."""
    logs = {log: log.read_text() for log in cache.glob(f"sm_{ARCHITECTURES[card]}-*.log")}
    spills = {
        f"{name} in {log}": int(stores) + int(loads)
        for log, text in logs.items()
        for name, stores, loads in re.findall(
            r"properties for (\w+)\n.* (\d+) bytes spill stores, (\d+) bytes spill loads", text
        )
    }
    assert "".join(logs.values()).count("Compiling entry function") == counts["kernels_compiled"]
    assert len(spills) >= counts["kernels_compiled"]
    assert {place: size for place, size in spills.items() if size > 0} == {}
    assert counts["host_ops"] == 0


@pytest.mark.parametrize("card", ["t4", "h100"])
def test_the_workloads_kernels_compile_without_spills(card, tmp_path):
    counts = result_of(WORKLOADS, tmp_path, EMULATED_CARD=card)
    assert counts["kernels_compiled"] > 100
    assert_no_spills(tmp_path, card, counts)


@pytest.mark.parametrize("card", ARCHITECTURES)
def test_loops_compile_without_spills(card, tmp_path):
    counts, loops = result_of(LOOPS, tmp_path, EMULATED_CARD=card)
    assert set(loops) == {2}
    assert_no_spills(tmp_path, card, counts)


@pytest.mark.parametrize("card", ARCHITECTURES)
def test_attention_compiles_without_spills(card, tmp_path):
    counts, sweeps = result_of(ATTENTION, tmp_path, EMULATED_CARD=card)
    assert min(sweeps) >= 3
    assert_no_spills(tmp_path, card, counts)


PRODUCTS = """
from on_gpu import counting

def train(op, dtype, *shapes):
    def loss(arrays):
        return xp.sum(op(*(xp.astype(x, dtype) for x in arrays)) ** 2)

    steppe.function(steppe.grad(loss))([np.zeros(shape, "float32") for shape in shapes])
    return steppe.config.last_program()

def convolve(x, kernel):
    return steppe.nn.conv(x, kernel, padding="same")

with counting() as counts:
    for dtype, tf32 in [("float16", 0), ("float32", 0), ("float32", 1), ("float64", 0)]:
        steppe.config.allow_tf32 = bool(tf32)
        train(convolve, dtype, (4, 16, 16, 16, 128), (3, 3, 3, 128, 128))
    refused = train(xp.matmul, "float16", (512, 256), (256, 128))
print(json.dumps([vars(counts), refused]))
"""


@pytest.mark.parametrize("card", ["t4", "h100"])
def test_the_largest_tiles_compile_without_spills_and_stand_in_for_cublas(card, tmp_path):
    counts, refused = result_of(PRODUCTS, tmp_path, EMULATED_CARD=card, EMULATED_CUBLAS="off")
    assert refused.count("tiled_product") == 3
    assert refused.count("on tensor cores") == (0 if card == "t4" else 3)
    assert_no_spills(tmp_path, card, counts)
