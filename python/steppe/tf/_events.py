"""An event file, with each kind of summary in the form that TensorBoard's plugin for it reads."""

import io
import itertools
import os
import socket
import threading
import time
import wave
import weakref
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from steppe.typing import Array

_numbers = itertools.count()


class EventFile:
    """Each event is flushed at once, so that a run that is killed loses none."""

    def __init__(self, folder: Any, suffix: str) -> None:
        folder = os.fsdecode(folder)
        if "://" in folder:
            raise ValueError(f"tf.summary writes to local folders, not to {folder}")
        os.makedirs(folder, exist_ok=True)
        owner = f"{socket.gethostname()}.{os.getpid()}.{next(_numbers)}"
        path = os.path.join(folder, f"events.out.tfevents.{int(time.time())}.{owner}{suffix}")
        self._records = RecordWriter(open(path, "xb"))  # noqa: SIM115
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._records.close)
        self._add(file_version="brain.Event:2")

    def _add(self, **fields: Any) -> None:
        if self._records.closed:
            raise RuntimeError("The summary writer is closed.")
        event = event_pb2.Event(wall_time=time.time(), **fields)
        with self._lock:
            self._records.write(event.SerializeToString())
            self._records.flush()

    def write(
        self,
        plugin: str,
        tag: str,
        data: Any,
        step: int,
        description: str | None = None,
        content: bytes = b"",
    ) -> None:
        summary = summary_pb2.Summary()
        value = summary.value.add(tag=tag, tensor=make_tensor_proto(data))
        value.metadata.summary_description = description or ""
        value.metadata.plugin_data.plugin_name = plugin
        value.metadata.plugin_data.content = content
        self._add(step=step, summary=summary)

    def raw(self, message: bytes, step: int) -> None:
        self._add(step=step, summary=summary_pb2.Summary.FromString(message))

    def scalar(self, tag: str, data: Array, step: int, description: str | None) -> None:
        self.write("scalars", tag, data, step, description)

    def histogram(
        self, tag: str, data: Array, step: int, buckets: int, description: str | None
    ) -> None:
        """A row for each bucket: its edges and its count. Equal values all go in the last."""
        values, table = data.astype(float).ravel(), np.zeros((max(buckets, 0), 3))
        values = values[np.isfinite(values)]
        if values.size and buckets > 0:
            low, high = values.min(), values.max()
            edges = np.linspace(low, high, buckets + 1)
            width = (high - low) / buckets
            places = np.floor((values - low) / width) if width else np.full(values.size, buckets)
            counts = np.bincount(np.minimum(places, buckets - 1).astype(int), minlength=buckets)
            table = np.stack([edges[:-1], edges[1:], counts], 1)
        self.write("histograms", tag, table, step, description)

    def image(self, tag: str, data: Array, step: int, description: str | None) -> None:
        if data.dtype.kind in "iu":
            data = np.maximum(data, 0) >> max(np.iinfo(data.dtype).max.bit_length() - 8, 0)
        else:
            data = np.clip(np.nan_to_num(data.astype("float32")) * np.float32(255.5), 0, 255)
        files = [str(data.shape[2]).encode(), str(data.shape[1]).encode()]
        for pixels in data.astype("uint8"):
            file = io.BytesIO()
            Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(file, "PNG")
            files.append(file.getvalue())
        self.write("images", tag, np.array(files, object), step, description)

    def audio(self, tag: str, data: Array, step: int, rate: int, description: str | None) -> None:
        rows = []
        for clip in np.clip(np.round(data.astype(float) * 32768), -32768, 32767).astype("<i2"):
            with wave.open(file := io.BytesIO(), "wb") as sound:
                sound.setparams((clip.shape[1], 2, rate, len(clip), "NONE", ""))
                sound.writeframes(clip.tobytes())
            rows.append([file.getvalue(), b""])
        # The bytes are the plugin's protobuf message, with its field `encoding` set to WAV.
        self.write("audio", tag, np.array(rows, object), step, description, b"\x10\x0b")

    def text(self, tag: str, _: Array, step: int, texts: Any, description: str | None) -> None:
        self.write("text", tag, np.array(texts, object), step, description)
