"""The `steppe` command."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Sequence

from steppe import _engine, _script, as_tensorflow, config
from steppe.profiler import Diff, Profile, ProfileFileError, diff, load
from steppe.profiler._output import printable
from steppe.profiler._script import profile_script
from steppe.profiler._setting import python_setting

# Exit statuses. They differ so that a user's CI can tell a regression from a wrong command.
_REGRESSION, _MISTAKE = 1, 2
_OUTPUTS = ("-o", "--output", "--html", "--trace")


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for_script: list[str] = []
    if arguments[:1] == ["profile"]:
        arguments[1:], for_script = _split(arguments[1:])
    elif arguments[:1] == ["run"]:
        end = next((i for i, word in enumerate(arguments) if i and word[:1] != "-"), len(arguments))
        arguments, for_script = arguments[: end + 1], arguments[end + 1 :]
    options = _parser().parse_args(arguments)
    options.arguments = for_script
    try:
        status: int = options.run(options)
    except (ProfileFileError, OSError, ValueError) as error:
        print(f"steppe: {printable(str(error))}", file=sys.stderr)
        return _MISTAKE
    return status


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Splits the words after `profile` into this command's and the script's.

    This command takes the options before the script, and output options that end the line. All that
    follows `--` goes to the script.
    """
    ours: list[str] = []
    while words and words[0].startswith("-") and words[0] != "--":
        count = 2 if words[0] in _OUTPUTS else 1
        ours, words = ours + words[:count], words[count:]
    given = {"-o" if word == "--output" else word for word in ours}
    if words[:1] == ["--"]:
        return [*ours, "--", *words[1:2]], words[2:]
    script, words = words[:1], words[1:]
    if "--" in words:
        before, words = words[: words.index("--")], words[words.index("--") + 1 :]
        more, rest = _take_outputs(before, given)
        return ours + more + script, rest + words
    more, words = _take_outputs(words, given)
    return ours + more + script, words


def _take_outputs(words: list[str], given: set[str]) -> tuple[list[str], list[str]]:
    """Takes each output option at most once, from the end: a script may use the same names."""
    taken: list[str] = []
    while len(words) >= 2 and words[-2] in ("-o", "--html", "--trace") and words[-2] not in given:
        given.add(words[-2])
        taken, words = words[-2:] + taken, words[:-2]
    return taken, words


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "steppe", description="Runs TensorFlow's programs, and says why a run is slow."
    )
    commands = parser.add_subparsers(required=True, metavar="command")

    def add(name: str, purpose: str, usage: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose, usage=usage, allow_abbrev=False
        )

    def add_outputs(command: argparse.ArgumentParser) -> None:
        command.add_argument("--html", metavar="FILE", help="write a self-contained page")
        command.add_argument("--trace", metavar="FILE", help="write a trace for Perfetto")

    run = add(
        "run",
        "run a TensorFlow or Keras script on steppe, unchanged",
        "steppe run [-m] script [its arguments]",
    )
    run.add_argument("script", help="a Python file; all that follows is its own")
    run.add_argument("-m", action="store_true", dest="is_module", help="the script is a module")
    run.set_defaults(run=_run)

    profile = add(
        "profile",
        "run a script, and say where its time and memory went",
        "steppe profile [--tensorflow] [-m] script [its arguments] [-o FILE] [--html FILE] "
        "[--trace FILE]",
    )
    profile.add_argument("script", help="a Python file; all that follows `--` is its own")
    profile.add_argument("-m", action="store_true", dest="is_module", help="the script is a module")
    profile.add_argument("--tensorflow", action="store_true", help="run it as `steppe run` does")
    profile.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="steppe-profile.json",
        help="the JSON file (default: %(default)s)",
    )
    add_outputs(profile)
    profile.set_defaults(run=_profile)

    report = add("report", "show a saved profile")
    report.add_argument("profile")
    add_outputs(report)
    report.set_defaults(run=_report)

    compare = add("diff", "say what got slower or larger between two profiles, and what differs")
    compare.add_argument("before")
    compare.add_argument("after")
    compare.add_argument(
        "--fail-above",
        metavar="N%",
        type=_percentage,
        help="exit with 1 if time or memory really grew by more",
    )
    compare.add_argument("-o", "--output", metavar="FILE", help="write the comparison as JSON")
    add_outputs(compare)
    compare.set_defaults(run=_diff)

    info = add("info", "print what a bug report needs")
    info.add_argument("--json", action="store_true")
    info.set_defaults(run=_info)
    return parser


def _percentage(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text.removesuffix("%")) / 100) < float("inf"):
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage, such as 10%")


def _check_outputs(options: argparse.Namespace, inputs: Sequence[str]) -> None:
    """Checks the output paths early, and makes them absolute in case the script changes folder."""
    taken = {os.path.realpath(path) for path in inputs}
    for name in ("output", "html", "trace"):
        if (path := getattr(options, name, None)) is None:
            continue
        if not os.path.isdir(os.path.dirname(os.path.abspath(path))) or os.path.isdir(path):
            raise ValueError(f"cannot write {path}: it is a folder, or its folder does not exist")
        if os.path.realpath(path) in taken:
            raise ValueError(f"{path} is named twice: an output would replace it")
        taken.add(os.path.realpath(path))
        setattr(options, name, os.path.abspath(path))


def _write_views(result: Profile | Diff, options: argparse.Namespace) -> None:
    if options.html:
        result.save_html(options.html)
    if options.trace:
        result.save_trace(options.trace)


def _run(options: argparse.Namespace) -> int:
    as_tensorflow()
    return _script.status_of(_script.runner(options.script, options.arguments, options.is_module))


def _profile(options: argparse.Namespace) -> int:
    _check_outputs(options, [options.script])
    if options.tensorflow:
        as_tensorflow()
    is_first_rank = _engine.distributed.launched_rank() == 0

    def conclude(result: Profile) -> None:
        if not is_first_rank:
            return
        _write_views(result, options)
        # The script's own output may be data.
        print(f"\n{result.summary()}Saved in {printable(options.output)}", file=sys.stderr)

    return profile_script(
        options.script, options.arguments, options.is_module, options.output, conclude
    )


def _report(options: argparse.Namespace) -> int:
    _check_outputs(options, [options.profile])
    result = load(options.profile)
    _write_views(result, options)
    print(result.summary(), end="")
    return 0


def _diff(options: argparse.Namespace) -> int:
    _check_outputs(options, [options.before, options.after])
    result = diff(options.before, options.after)
    _write_views(result, options)
    if options.output:
        result.save(options.output)
    print(result.summary(), end="")
    if options.fail_above is None:
        return 0
    if result.incomparable:
        raise ValueError(f"cannot judge --fail-above: {result.incomparable}")
    return _REGRESSION if max(result.slowdown, result.memory_growth) > options.fail_above else 0


def _info(options: argparse.Namespace) -> int:
    from importlib import metadata

    setting = _engine.profiler.describe_setting() | python_setting()
    setting["available_isas"] = ", ".join(config.available_isas())
    setting["float32_peak"] = f"{config.measure_peak_flops() / 1e9:.0f} GFLOP/s"
    setting["load_average"] = f"{os.getloadavg()[0]:.2f}"
    for package in ("keras", "ml_dtypes", "tensorflow", "jax", "torch"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            setting[package] = metadata.version(package)
    if options.json:
        print(json.dumps(setting, indent=2))
    else:
        width = max(map(len, setting))
        print("\n".join(printable(f"{name:{width}}  {value}") for name, value in setting.items()))
    return 0
