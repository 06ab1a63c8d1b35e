"""Times models of `keras.applications` on steppe and on Keras's other backends.

    bench/peers.sh
    python bench/applications.py [MODEL...] [--batch 16] [--size 224]

Each model has random weights and 1,000 classes. A figure is the median of the steps after the
first, in milliseconds, through `train_on_batch` with SGD or through `predict_on_batch`. The exit
status is 1 if steppe is slower than the fastest peer.
"""

import argparse
import json
import sys
import time
from statistics import median

from compare import peer_python, run

MODELS = ["ResNet50", "MobileNetV2", "EfficientNetB0"]
PEER_ENVIRONMENTS = {"tensorflow": "tensorflow", "jax": "jax-torch", "torch": "jax-torch"}
LINE = "{:16}{:12}{:>10}{:>12}{:>11}"


def time_steps(name: str, batch: int, size: int, steps: int) -> dict[str, float]:
    import keras
    import numpy as np
    from memory import PeakGrowth

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(size, size, 3))
    model.compile(keras.optimizers.SGD(1e-3), "sparse_categorical_crossentropy")
    rng = np.random.default_rng(0)
    x, y = rng.random((batch, size, size, 3), "float32"), rng.integers(1000, size=batch)

    def median_ms(step, *data):
        seconds = []
        for _ in range(2 + steps):
            began = time.perf_counter()
            step(*data)
            seconds.append(time.perf_counter() - began)
        return 1e3 * median(seconds[2:])

    growth = PeakGrowth()
    predict, train = median_ms(model.predict_on_batch, x), median_ms(model.train_on_batch, x, y)
    return {"train": train, "predict": predict, "memory": growth.mb()}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3, help="in which the backends take turns")
    parser.add_argument("--peer", action="append", choices=PEER_ENVIRONMENTS, help="default: all")
    parser.add_argument("--here", action="store_true", help="print JSON for KERAS_BACKEND alone")
    args = parser.parse_args()
    if args.here:
        for name in args.models:
            print(json.dumps(time_steps(name, args.batch, args.size, args.steps)))
        return 0

    pythons = {"steppe": sys.executable}
    pythons |= {p: peer_python(PEER_ENVIRONMENTS[p]) for p in args.peer or PEER_ENVIRONMENTS}
    options = [
        "--here",
        *(f"--{name}={getattr(args, name)}" for name in ("batch", "size", "steps")),
    ]
    print(LINE.format("model", "backend", "train ms", "predict ms", "memory MB"))
    leads = {}
    for name in args.models:
        rounds = [
            {b: run(b, [python, __file__, name, *options]) for b, python in pythons.items()}
            for _ in range(args.rounds)
        ]
        results = {}
        for backend, first in rounds[0].items():
            results[backend] = {key: median(r[backend][key] for r in rounds) for key in first}
            cells = (f"{value:.0f}" for value in results[backend].values())
            print(LINE.format(name, backend, *cells), flush=True)
        ours = results.pop("steppe")
        for phase in ("train", "predict"):
            leads[f"{name} {phase}"] = min(r[phase] for r in results.values()) / ours[phase]
    print("Lead over the fastest peer:", "; ".join(f"{k} {v:.2f}x" for k, v in leads.items()))
    return int(min(leads.values()) < 1)


if __name__ == "__main__":
    sys.exit(main())
