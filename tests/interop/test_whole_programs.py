"""Some of programs/, on TensorFlow and under `steppe run`. check_all_programs.py runs them all."""

import pytest
from tf_programs import FOLDER, differences, run

NAMES = [
    "adversarial",
    "core_api",
    "strategy",
    "image_files",
    "records",
    "text_rnn",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_program_gives_tensorflows_figures(name):
    theirs, ours = (run(FOLDER / f"{name}.py", framework) for framework in ("tensorflow", "steppe"))
    assert differences(theirs, ours) == []
    assert "UntracedWarning" not in ours.errors
