"""Records what the programs print on the real TensorFlow Probability.

Run it with a Python that has it. `python -m bench sampling --install` makes such an environment.
Arguments name the programs to record.
"""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PROGRAMS = sorted(x.stem for x in (HERE / "programs").glob("*.py") if x.stem != "summaries")
# It still passes `newshape`, which NumPy 2.4 has dropped.
START = """
import runpy, sys, numpy as np
reshape = np.reshape
np.reshape = lambda a, newshape, *rest, **options: reshape(a, newshape, *rest, **options)
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def printed_by(*command):
    done = subprocess.run(command, cwd=HERE / "programs", capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-4000:])
    return json.loads(done.stdout)


if __name__ == "__main__":
    for name in sys.argv[1:] or PROGRAMS:
        found = printed_by(sys.executable, "-c", START, f"{name}.py")
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in found.items())
        (HERE / "recorded" / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
