"""Under STEPPE_DEVICE=auto, an NVIDIA card is taken. These need one, or the emulator."""

import os
import subprocess
import sys


def output_of(program, **settings):
    environment = os.environ | {"STEPPE_DEVICE": "auto"} | settings
    command = [sys.executable, "-c", f"import os, steppe, steppe.numpy as xp\n{program}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


SUM = "print(float(xp.sum(xp.array([1.0, 2]) * 2)), steppe.config.device(), flush=True)\n"


def test_the_card_is_chosen_and_listed_only_on_request():
    assert output_of(SUM) == ["6.0", "cuda:0"]
    listing = "import steppe.tf as tf; print(tf.config.list_physical_devices('GPU'))"
    assert output_of(SUM + listing, STEPPE_DEVICE="") == ["6.0", "cpu", "[]"]


def test_the_cpu_is_chosen_where_the_driver_finds_no_card():
    assert output_of(SUM, CUDA_VISIBLE_DEVICES="", EMULATED_CARDS="0") == ["6.0", "cpu"]


def test_a_forked_child_goes_on_with_the_cpu():
    program = """
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
v = steppe.Variable(xp.arange(9.0))
double = steppe.function(lambda: v.assign(v * 2))
double()
if child := os.fork():
    os.waitpid(child, 0)
double()
print(float(xp.sum(v)), steppe.config.device(), flush=True)
os._exit(0)
"""
    assert output_of(program) == ["144.0", "cpu", "144.0", "cuda:0"]


def test_tensorflow_s_names_list_and_hide_the_card():
    program = """
import steppe.tf as tf
gpu = tf.config.list_physical_devices("GPU")[0]
tf.config.experimental.set_memory_growth(gpu, True)
print(gpu.name, tf.test.gpu_device_name(), tf.config.get_visible_devices("GPU") == [gpu])
with tf.device("/CPU:0"):
    print(steppe.config.device())
tf.config.set_visible_devices([], "GPU")
print(steppe.config.device(), tf.config.list_logical_devices("GPU"))
tf.config.set_visible_devices(tf.config.list_physical_devices("GPU"), "GPU")
print(steppe.config.device())
"""
    expected = ["/physical_device:GPU:0", "/device:GPU:0", "True", "cpu", "cpu", "[]", "cuda:0"]
    assert output_of(program) == expected


def test_a_sampler_takes_the_card_only_for_much_work():
    program = """
import numpy as np
x = xp.ones((2000, 100), "float64")

def regression(q):
    return -xp.sum((x @ q) ** 2)

def with_host_op(q):
    return regression(q) + xp.sum(xp.linalg.eigh(xp.outer(q[:2], q[:2]) + np.diag([1.0, 2]))[0])

def show(density, chains, **options):
    run = steppe.mcmc.sample(density, np.zeros(100), chains=chains, draws=0, **options)
    print(run.options.get("on_gpu", False))

show(lambda q: -xp.sum(q**2), 4)
show(regression, 256)
show(regression, 2, warmup=2)
show(regression, 2, warmup=2, on_gpu=True)
with steppe.device("cuda"):
    show(regression, 2)
options = {"chains": 256, "warmup": 1000, "on_gpu": None}
options = steppe.mcmc.sample(regression, np.zeros(100), warmup=0, draws=0).options | options
model = steppe.mcmc._model.Model(with_host_op, np.zeros(100), None, None, None, options, False)
print("on_gpu" in model.choices())
"""
    settings = {"STEPPE_THREADS": "2", "EMULATED_CARD": "h100", "EMULATED_KERNELS": "count"}
    quiet = {"PYTHONWARNINGS": "ignore"}
    assert output_of(program, **settings, **quiet) == "False True False True True False".split()


def test_a_resumed_sampler_stays_where_it_began(tmp_path):
    program = f"""
import numpy as np
model = lambda q: -xp.sum(q**2), np.zeros(2)
for device in ("cuda", "cpu"):
    folder = os.path.join({str(tmp_path)!r}, device)
    with steppe.device(device):
        steppe.mcmc.sample(*model, chains=1, warmup=2, draws=1, directory=folder)
    before = steppe.config.counters().launches
    steppe.mcmc.load(folder).resume(1, *model)
    print(steppe.config.counters().launches > before)
"""
    assert output_of(program, PYTHONWARNINGS="ignore") == ["True", "False"]
