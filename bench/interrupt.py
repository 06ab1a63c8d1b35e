"""Times how long `fit` takes to stop after Ctrl-C: python bench/interrupt.py [WORKLOAD...]

The earliest signal falls into the first trace. The exit status is 1 if any takes over a second.
"""

import os
import signal
import subprocess
import sys
import time

os.environ.setdefault("KERAS_BACKEND", "steppe")

from keras_workloads import WORKLOADS

DELAYS = (0.01, 0.3, 0.47, 0.71, 1.03)
LIMIT_SECONDS = 1.0
# Another process sends the signal: a thread of this one would have to wait for the GIL.
SENDER = """
import os, signal, sys, time
print(flush=True)
time.sleep(float(sys.argv[1]))
print(time.monotonic(), flush=True)
os.kill(os.getppid(), signal.SIGINT)
"""


def latencies(workload: str) -> list[float]:
    model, data = WORKLOADS[workload]()
    found = []
    for delay in DELAYS:
        command = [sys.executable, "-c", SENDER, str(delay)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as sender:
            try:
                sender.stdout.readline()
                model.fit(**data, epochs=10**9, verbose=0)
            except KeyboardInterrupt:
                found.append(time.monotonic() - float(sender.stdout.readline()))
    return found


def main() -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    worst = 0.0
    for workload in sys.argv[1:] or ["lstm", "forecast", "mlp", "small"]:
        seconds = latencies(workload)
        worst = max(worst, *seconds)
        print(f"{workload:10}" + "".join(f"{1e3 * s:8.1f}" for s in seconds) + " ms", flush=True)
    return int(worst > LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
