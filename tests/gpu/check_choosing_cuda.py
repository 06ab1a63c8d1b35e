"""With no device named, an NVIDIA card is taken. These need one, or the emulator."""

import os
import subprocess
import sys


def output_of(program, **settings):
    environment = {k: v for k, v in os.environ.items() if k != "STEPPE_DEVICE"} | settings
    command = [sys.executable, "-c", f"import os, steppe, steppe.numpy as xp\n{program}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


SUM = "print(float(xp.sum(xp.array([1.0, 2]) * 2)), steppe.config.device(), flush=True)\n"


def test_the_card_is_chosen_unless_another_device_is_named():
    assert output_of(SUM) == ["6.0", "cuda:0"]
    assert output_of(SUM, STEPPE_DEVICE="cpu") == ["6.0", "cpu"]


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
