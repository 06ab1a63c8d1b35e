"""Logs for TensorBoard. In a traced function they are written as each of its runs ends."""

import contextlib
import functools
import json
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import steppe
import steppe.numpy as xp
from keras_steppe.src import ranks
from steppe import Tensor, _effects, _engine, _tensorflow
from steppe._overriding import overriding
from steppe._traces import origins
from steppe._traces.strictness import refuse_for_eager_code
from steppe.tf._conversion import is_tensor, tensor
from steppe.tf._effects import refuse_in_trace
from steppe.tf._missing import module_getattr, namespace
from steppe.tf._name_scopes import get_current_name_scope
from steppe.tf._tensor import TfTensor
from steppe.typing import Array

__getattr__ = module_getattr(__name__, "see `steppe profile` for a run's graph and its times")


class SummaryWriter:
    """Writes summaries to an event file, or drops them if it has none."""

    def __init__(self, file: Any = None) -> None:
        self._file = file
        _writers[id(self)] = self

    @contextlib.contextmanager
    def as_default(self, step: Any = None) -> Iterator["SummaryWriter"]:
        defaults: dict[str, Any] = {"writer": self}
        if step is not None:
            defaults["step"] = tensor(step) if _engine.is_tracing() else step
        with overriding(_log_defaults, **defaults):
            yield self

    def set_as_default(self, step: Any = None) -> None:
        refuse_in_trace("set_as_default")
        _log_defaults.writer = self
        if step is not None:
            _log_defaults.step = step

    def init(self) -> None:
        """Does nothing: the file is made with the writer."""

    def flush(self) -> None:
        """Does nothing: each event is written at once."""

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


class _Defaults(threading.local):
    writer: SummaryWriter | None = None
    step: Any = None
    condition: Any = True


_log_defaults = _Defaults()
_writers: weakref.WeakValueDictionary[int, SummaryWriter] = weakref.WeakValueDictionary()


def _compiled_in(_: object = None) -> list[Any]:
    """The defaults that a trace depends on. A step that is a number is looked up by each run."""
    step = _log_defaults.step
    return [
        _log_defaults.writer,
        step if is_tensor(step) else step is not None,
        _log_defaults.condition,
    ]


origins.bookkeeping.add("_log_defaults")
origins.settings[_compiled_in.__code__] = _compiled_in


def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
    experimental_trackable: bool = False,
) -> SummaryWriter:
    """Of the ranks that train one model, only the first writes."""
    refuse_in_trace("create_file_writer")
    if ranks.is_follower():
        return SummaryWriter()
    try:
        from steppe.tf._events import EventFile
    except ModuleNotFoundError as error:
        raise ImportError("tf.summary needs TensorBoard: pip install tensorboard") from error
    _serve_plugins()
    return SummaryWriter(EventFile(logdir, filename_suffix or ".v2"))


def create_noop_writer() -> SummaryWriter:
    return SummaryWriter()


@contextlib.contextmanager
def record_if(condition: Any) -> Iterator[None]:
    """`condition` is a boolean, a tensor, or a function that gives one."""
    with overriding(_log_defaults, condition=condition):
        yield


def should_record_summaries() -> Tensor:
    refuse_for_eager_code()
    writer, _, condition = _compiled_in()
    if writer is None or writer._file is None:
        return TfTensor(False)
    return TfTensor(tensor(condition() if callable(condition) else condition))


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    def value() -> Tensor:
        if (x := tensor(_called(data))).size != 1:
            raise ValueError(f"summary.scalar: `{name}` has the shape {x.shape}")
        return xp.astype(x.reshape(()), "float32")

    return _log("scalar", name, value, step, description=description)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Tensor:
    count = 30 if buckets is None else int(buckets)
    options = {"buckets": count, "description": description}
    return _log("histogram", name, lambda: tensor(_called(data)), step, **options)


def image(
    name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None
) -> Tensor:
    """Floats go from 0 to 1."""

    def value() -> Tensor:
        x = tensor(_called(data))
        if x.ndim != 4 or not 1 <= x.shape[-1] <= 4:
            raise ValueError(f"summary.image: takes images of 1 to 4 channels, not {x.shape}")
        return x[: int(max_outputs)]

    return _log("image", name, value, step, description=description)


def audio(
    name: str,
    data: Any,
    sample_rate: Any,
    step: Any = None,
    max_outputs: Any = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Clips of the shape (frames, channels), from -1 to 1."""
    if encoding not in (None, "wav"):
        raise ValueError(f"summary.audio: the only encoding is 'wav', not {encoding!r}")
    options = {"rate": int(sample_rate), "description": description}
    return _log("audio", name, lambda: tensor(_called(data))[: int(max_outputs)], step, **options)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    def decoded(item: Any) -> str:
        return item.decode(errors="replace") if isinstance(item, bytes) else str(item)

    texts = np.vectorize(decoded, [object])(np.asarray(data, object)).tolist()
    return _log("text", name, lambda: xp.zeros(0), step, texts=texts, description=description)


def flush(writer: Any = None, name: str | None = None) -> None:
    """Does nothing: each event is written at once."""


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """There is no graph of TensorFlow's to show, so the three `trace` functions write nothing."""


def trace_off() -> None:
    """See `trace_on`."""


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """See `trace_on`."""


def _called(data: Any) -> Any:
    return data() if callable(data) and not is_tensor(data) else data


def _log(kind: str, name: str, value: Callable[[], Tensor], step: Any, **options: Any) -> Tensor:
    wanted = should_record_summaries()
    if not (wanted.is_symbolic or wanted):
        return wanted
    if step is None and _log_defaults.step is None:
        raise ValueError("No step is set: pass `step`, or use `tf.summary.experimental.set_step`.")
    if step is None and is_tensor(_log_defaults.step):
        step = _log_defaults.step
    tag = "/".join(filter(None, [get_current_name_scope(), name]))
    note = json.dumps([id(_log_defaults.writer), kind, tag, options])

    def send() -> None:
        steps = [] if step is None else [xp.astype(tensor(step, "int64"), "int64")]
        _effects.send("summary", note, [steppe.stop_gradient(value()), *steps])

    if wanted.is_symbolic:
        steppe.cond(wanted, send, lambda: None)
    else:
        send()
    return wanted


def _receive(note: str, arrays: list[Array]) -> None:
    writer, kind, tag, options = json.loads(note)
    step = arrays[1].item() if len(arrays) > 1 else int(_log_defaults.step)
    getattr(_writers[writer]._file, kind)(tag, arrays[0], step, **options)


_effects.receivers["summary"] = _receive


def _get_step() -> Any:
    return _log_defaults.step


def _set_step(step: Any) -> None:
    if step is not _log_defaults.step:
        refuse_in_trace("set_step")
    _log_defaults.step = step


def _write_raw_pb(tensor: Any, step: Any = None, name: str | None = None) -> Tensor:
    refuse_in_trace("write_raw_pb")
    if (wanted := should_record_summaries()) and _log_defaults.writer is not None:
        for message in np.asarray(tensor, object).ravel():
            _log_defaults.writer._file.raw(message, int(_get_step() if step is None else step))
    return wanted


@functools.cache
def _serve_plugins() -> None:
    """Routes TensorBoard's plugins, such as hparams, from the real TensorFlow to our writer."""

    def serve(real: Any) -> None:
        own = real.summary.experimental.write_raw_pb

        def write(*args: Any, **kwargs: Any) -> Any:
            has_own_writer = real.summary.should_record_summaries()
            return (own if has_own_writer else _write_raw_pb)(*args, **kwargs)

        for module in (real.summary.experimental, real.compat.v2.summary.experimental):
            module.write_raw_pb = write

    _tensorflow.when_loaded(serve)


experimental = namespace(
    f"{__name__}.experimental", get_step=_get_step, set_step=_set_step, write_raw_pb=_write_raw_pb
)
