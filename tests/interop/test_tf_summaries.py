"""What tf.summary writes, as TensorBoard reads it, and checkpoints that TensorFlow has written."""

import io
import os
import subprocess
import sys
import wave

import numpy as np
import pytest
import tensorflow
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams.api import hparams
from tensorboard.util.tensor_util import make_ndarray

import steppe
import steppe.tf

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")


def logged(folder):
    """The step, tag, plugin, description and content of each summary."""
    (path,) = folder.glob("events.out.tfevents.*")
    return [
        (event.step, x.tag, x.metadata.plugin_data, x.metadata.summary_description, content(x))
        for event in LegacyEventFileLoader(str(path)).Load()
        for x in event.summary.value
    ]


def content(value):
    array, plugin = make_ndarray(value.tensor), value.metadata.plugin_data.plugin_name
    if plugin == "images":
        return [*array[:2], *(np.array(Image.open(io.BytesIO(x))).tolist() for x in array[2:])]
    if plugin == "audio":
        with wave.open(io.BytesIO(array[0, 0])) as sound:
            return array.shape, sound.getparams()[:4], sound.readframes(99)
    return array.dtype, array.tolist() if array.dtype == object else array.round(5).tolist()


def log_everything(tf, folder):
    x = np.random.default_rng(0).uniform(-0.2, 1.2, (4, 3, 2, 3)).astype("float32")
    writer, step = tf.summary.create_file_writer(str(folder)), tf.Variable(10, dtype=tf.int64)
    assert not tf.summary.scalar("no writer", 1, 0)

    @tf.function
    def traced(value):
        tf.summary.scalar("by default", value)
        with tf.summary.record_if(step % 2 == 0), tf.name_scope("even"):
            tf.summary.histogram("h", value * x, step + 100, buckets=4)
        for i in tf.range(2, dtype=tf.int64):
            if value > 1:
                tf.summary.scalar("in a loop", i, i)
        step.assign_add(1)

    with writer.as_default():
        assert tf.summary.scalar("loss", 2, step=1, description="**low**")
        for values in (x, np.ones(3), np.zeros(0), np.arange(7)):
            tf.summary.histogram("weights", values, 2)
        for pixels in (x, x[..., :1], np.uint8(x * 99 + 50)):
            tf.summary.image("pixels", pixels, 3, max_outputs=2)
        tf.summary.text("note", "é", 4)
        tf.summary.text("table", [["a", "b"]], 4)
        hparams({"rate": 0.1}, "trial", start_time_secs=1)
        tf.summary.audio("sound", x[:, :, :, 0], 8000, 5)
        with tf.summary.record_if(lambda: False):
            tf.summary.scalar("left out", 1, 0)
        with pytest.raises(ValueError, match="step"):
            tf.summary.scalar("no step", 1)
    with tf.summary.create_noop_writer().as_default():
        assert not tf.summary.should_record_summaries()
    tf.summary.experimental.set_step(7)
    with writer.as_default():
        tf.summary.scalar("at the default step", tf.summary.experimental.get_step())
        tf.summary.flush()
    tf.summary.experimental.set_step(None)
    with writer.as_default(step):
        for value in (1.0, 2.0, 3.0):
            traced(tf.constant(value))
    writer.close()
    return logged(folder)


def test_summaries_are_tensorflows(tmp_path):
    ours, theirs = (log_everything(tf, tmp_path / tf.__name__) for tf in (steppe.tf, tensorflow))
    assert len(ours) == len(theirs) == 22
    for a, b in zip(ours, theirs, strict=True):
        # TensorFlow's tags show the statements that AutoGraph has converted.
        assert a == (b[0], b[1].removeprefix("while/cond/"), *b[2:])


def test_a_trace_follows_the_default_writer_and_step(tmp_path):
    tf = steppe.tf
    log = tf.function(lambda x: tf.summary.scalar("x", x))
    log(tf.constant(9.0))
    writers = {name: tf.summary.create_file_writer(tmp_path / name) for name in "ab"}
    traces = steppe.config.counters().traces
    for step in range(6):
        with writers["ab"[step % 2]].as_default(step):
            log(tf.constant(step / 2))
    assert steppe.config.counters().traces == traces + 2
    assert [(x[0], x[4][1]) for x in logged(tmp_path / "b")] == [(1, 0.5), (3, 1.5), (5, 2.5)]


def test_the_callback_logs_a_layers_summaries(tmp_path):
    code = """
import sys, numpy as np, steppe.tf as tf
def noted(x):
    tf.summary.scalar("first", x[0, 0])
    return x
layers = tf.keras.layers
model = tf.keras.Sequential([tf.keras.Input((1,)), layers.Lambda(noted), layers.Dense(2)])
model.compile("sgd", "mse")
board = tf.keras.callbacks.TensorBoard(sys.argv[1], 1, write_images=True, update_freq=1)
x = np.arange(3.0)[:, None]
model.fit(x, x, 1, 2, 0, [board], shuffle=False)
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    events = logged(tmp_path / "train")
    assert [x[4][1] for x in events if x[1] == "first"] == [0, 1, 2] * 2
    assert {"keras", "epoch_loss", "batch_loss"} <= {x[1] for x in events}
    assert {"histograms", "images"} <= {x[2].plugin_name for x in events}


RESUMING = """
import sys, numpy as np, {} as tf
tf.keras.utils.set_random_seed(0)
tf.config.experimental.enable_op_determinism()
layers = tf.keras.layers
class Model(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.body = tf.keras.Sequential([layers.Dense(3), layers.BatchNormalization()])
        self.heads = [layers.Dense(1)]
    def call(self, x):
        return self.heads[0](self.body(x, training=True))
model, optimizer, scale = Model(), tf.keras.optimizers.Adam(0.1), tf.Variable(1.0)
checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer, more={{"scale": scale}})
manager = tf.train.CheckpointManager(checkpoint, sys.argv[1], 1)
if manager.latest_checkpoint:
    model(tf.eye(3))
    optimizer.build(model.trainable_variables)
    checkpoint.restore(manager.latest_checkpoint).assert_consumed()
for step in range(4):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(tf.eye(3)) * scale - [[1], [2], [4]]) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    scale.assign_add(0.1)
    print(float(loss))
    if step == 1:
        manager.save()
"""


def test_a_run_of_tensorflows_resumes_on_steppe(tmp_path):
    def losses(module, backend):
        command = [sys.executable, "-c", RESUMING.format(module), tmp_path]
        settings = os.environ | {"KERAS_BACKEND": backend}
        return np.array(subprocess.check_output(command, env=settings).split(), float)

    theirs = losses("tensorflow", "tensorflow")
    np.testing.assert_allclose(losses("steppe.tf", "steppe")[:2], theirs[2:], rtol=1e-3)
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", "ckpt-2.index"]
