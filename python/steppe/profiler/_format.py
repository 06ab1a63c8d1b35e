"""Reads a profile's JSON, and refuses any that is not whole."""

import json
import os
from typing import Any

Document = dict[str, Any]

VERSION = 1
# The profiler's tables are bounded, so no profile comes near this.
_MAX_BYTES = 64 << 20
_MAX_NUMBER = 1e30


class ProfileFileError(ValueError):
    """A file is damaged, is not a profile, or comes from a later release."""


# A list stands for any number of its one item, and {str: x} for any names. Further fields may be
# added within a version, and are ignored.
_SCHEMA: Document = {
    "command": [str],
    "language": str,
    "outcome": str,
    "started_at": float,
    "seconds": float,
    "findings": [{"kind": str, "seconds": float, "cause": str, "remedy": str}],
    "summary": str,
    "setting": {str: str},
    "machine": {"peak_flops": {str: float}, "core_speeds": [float]}
    | dict.fromkeys(["bytes_per_second", "other_load", "waited_seconds"], float),
    "phases": {str: float},
    "activities": [{"phase": str, "name": str, "count": int, "seconds": float}],
    "functions": [
        dict.fromkeys(["name", "arguments", "phase", "retraced_because", "untraced_because"], str)
        | dict.fromkeys(["traced", "assigns", "repeated", "steady"], bool)
        | dict.fromkeys(["runs", "rows", "traces", "compilations"], int)
        | {"seconds": float, "setup_seconds": float, "step_seconds": [float], "step_rows": [int]}
    ],
    "kernels": [
        dict.fromkeys(["function", "layer", "kernel", "precision"], str)
        | dict.fromkeys(["backward", "plain"], bool)
        | dict.fromkeys(["seconds", "flops", "elements", "bytes", "memory_bytes"], float)
        | {"op": str, "site": str}
        | dict.fromkeys(["floor_seconds", "calls", "needed_bytes"], float)
    ],
    "lines": [
        dict.fromkeys(["phase", "site", "callee", "kind"], str) | {"seconds": float, "visits": int}
    ],
    "memory": {
        "resident_start": int,
        "resident_peak": int,
        "engine_peak": int,
        "peak_time": float,
        "alive": [{"kind": str, "name": str, "spec": str, "count": int, "bytes": int}],
    },
    "timeline": {
        "interval_seconds": float,
        "phases": {str: [float]},
        "resident_bytes": [int],
        "engine_bytes": [int],
    },
    "events": [(str, str, float, float)],
    "ranks": [
        {"waiting_seconds": float, "transfer_seconds": float, "exchanges": int, "bytes": int}
    ],
    "gpu": {str: float},
}
# Fields that were added within version 1, which a profile may lack: at the top, and in two lists.
_ADDED = {
    "": ("ranks", "gpu"),
    "functions": ("steady",),
    "kernels": ("op", "site", "floor_seconds", "calls", "needed_bytes"),
}
_KINDS = {str: "text", bool: "true or false", int: "a count", float: "a number from 0 up"}


def read(path: str | os.PathLike[str]) -> Document:
    with open(path, "rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ProfileFileError(f"{os.fspath(path)} is not a steppe profile: it is over 64 MB")
    return parse(content, os.fspath(path))


def parse(content: bytes, name: str) -> Document:
    # A shell or an editor on Windows may have saved it again, with a byte order mark.
    text = content.decode(json.detect_encoding(content), errors="replace")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        what = "is damaged" if '"steppe-profile"' in text[:100] else "is not a steppe profile"
        raise ProfileFileError(f"{name} {what}: it is not valid JSON ({error})") from None
    kind = document.get("format") if isinstance(document, dict) else None
    if kind != "steppe-profile":
        hint = (
            "it is the output of `steppe diff`"
            if kind == "steppe-diff"
            else "`steppe profile` writes those"
        )
        raise ProfileFileError(f"{name} is not a steppe profile: {hint}")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ProfileFileError(
            f"{name} has version {version}, but this steppe reads up to {VERSION}: upgrade it"
        )
    if fault := _fault(document, _SCHEMA | {"version": int}, "") or _mismatch(document):
        raise ProfileFileError(f"{name} is damaged: {fault}")
    return dict(document)


def _fault(value: Any, schema: Any, path: str) -> str:
    """Says what is wrong with `value`, or nothing."""
    if isinstance(schema, type):
        is_number = (
            schema in (int, float) and type(value) in (int, schema) and 0 <= value < _MAX_NUMBER
        )
        fits = is_number or (schema in (str, bool) and type(value) is schema)
        return "" if fits else f"`{path}` must be {_KINDS[schema]}"
    if isinstance(schema, dict):
        if not isinstance(value, dict):
            return f"`{path}` must be an object"
        fields = dict.fromkeys(value, schema[str]) if str in schema else schema
        if missing := [name for name in fields if name not in value and not _may_lack(path, name)]:
            return f"`{f'{path}.{missing[0]}'.lstrip('.')}` is missing"
        parts = [
            (value[name], own, f"{path}.{name}".lstrip("."))
            for name, own in fields.items()
            if name in value
        ]
    elif not isinstance(value, list) or (isinstance(schema, tuple) and len(value) != len(schema)):
        return f"`{path}` must be a list{f' of {len(schema)}' if isinstance(schema, tuple) else ''}"
    else:
        parts = [(item, schema[i % len(schema)], f"{path}[{i}]") for i, item in enumerate(value)]
    return next(filter(None, (_fault(*part) for part in parts)), "")


def _may_lack(path: str, name: str) -> bool:
    return name in _ADDED.get(path.partition("[")[0], ())


def _mismatch(document: Document) -> str:
    timeline = document["timeline"]
    series = [*timeline["phases"].values(), timeline["resident_bytes"], timeline["engine_bytes"]]
    if len(set(map(len, series))) != 1:
        return "the series in `timeline` differ in length"
    if any(len(f["step_seconds"]) != len(f["step_rows"]) for f in document["functions"]):
        return "a function's `step_seconds` and `step_rows` differ in length"
    if document["version"] < 1 or document["seconds"] == 0 or timeline["interval_seconds"] == 0:
        return "`version`, `seconds` and `timeline.interval_seconds` must be above 0"
    return ""
