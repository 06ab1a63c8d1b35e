"""All of programs/, on TensorFlow and under `steppe run`. It takes about ten minutes."""

import pytest
from tf_programs import FOLDER, PROGRAMS, differences, run


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_tensorflows_figures(name):
    theirs, ours = (run(FOLDER / f"{name}.py", framework) for framework in ("tensorflow", "steppe"))
    assert differences(theirs, ours) == []
