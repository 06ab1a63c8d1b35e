"""A pytest plug-in under which a test that is skipped, or expected to fail, fails."""

import platform

import pytest

# The only reasons for which a test may be skipped, and whether each holds here.
EXCUSES = {"is about x86-64": platform.machine() != "x86_64"}


def _refuse_skip(report):
    if hasattr(report, "wasxfail"):
        reason = vars(report).pop("wasxfail")
    elif report.skipped:
        reason = report.longrepr[-1].removeprefix("Skipped: ")
    else:
        return report
    if not EXCUSES.get(reason):
        report.outcome = "failed"
        report.longrepr = f"A test must run and pass, and this one was excused: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))
