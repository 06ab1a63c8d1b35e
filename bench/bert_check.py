"""Checks examples/bert.py against its peers: python bench/bert_check.py [--model NAME_OR_FOLDER]

Its hidden states must match those of transformers on PyTorch, and its fine-tuning losses those of
the same run on Keras on JAX. Needs `bench/peers.sh --bert` and the `bert` extra. The exit status
is 1 if a limit is passed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))

PEERS = Path(os.environ.get("STEPPE_PEERS", Path.home() / ".cache/steppe-peers"))
LENGTH, BATCH, STEPS = 32, 4, 10
TOLERANCE = 1e-4


def run_keras(model: str, results: Path) -> None:
    """Saves the first batch's texts and hidden states, and each step's loss."""
    import bert

    folder = bert.checkpoint_folder(model)
    texts, labels = bert.reviews(bert.TRAINING_ADJECTIVES, BATCH * STEPS)
    inputs = bert.tokenize(folder, texts, LENGTH)
    rows = [slice(first, first + BATCH) for first in range(0, len(texts), BATCH)]
    batches = [({name: x[r] for name, x in inputs.items()}, labels[r]) for r in rows]
    encoder = bert.load_encoder(folder, LENGTH, dropout=0.0)
    states = encoder.predict_on_batch(batches[0][0])
    classifier = bert.classifier(encoder)
    losses = []
    for batch in batches:
        classifier.reset_metrics()
        losses.append(classifier.train_on_batch(*batch, return_dict=True)["loss"])
    np.savez(results, folder=str(folder), texts=texts[:BATCH], losses=losses, **states)


def run_transformers(ours: Path, results: Path) -> None:
    """Starts from the texts, so that the example's tokens are checked too."""
    import torch
    from transformers import BertModel, BertTokenizer

    given = np.load(ours)
    folder = str(given["folder"])
    inputs = BertTokenizer.from_pretrained(folder)(
        given["texts"].tolist(), padding="max_length", max_length=LENGTH, return_tensors="pt"
    )
    with torch.no_grad():
        output = BertModel.from_pretrained(folder).eval()(**inputs, output_hidden_states=True)
    hidden = torch.stack(output.hidden_states)
    np.savez(results, hidden=hidden.numpy(), pooled=output.pooler_output.numpy())


def compare(model: str, folder: Path) -> bool:
    peer = PEERS / "bert/bin/python"
    if not peer.exists():
        sys.exit("Run bench/peers.sh --bert first.")
    for side, python in {"steppe": sys.executable, "transformers": peer, "jax": peer}.items():
        environment = os.environ | {"KERAS_BACKEND": "steppe"}
        if python == peer:
            environment |= {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "PYTHONPATH": ""}
        subprocess.run(
            [python, __file__, "--model", model, "--side", side, "--folder", folder],
            env=environment,
            check=True,
        )
    ours, reference, jax = (np.load(folder / f"{s}.npz") for s in ("steppe", "transformers", "jax"))

    print(f"{'step':>4}{'steppe':>12}{'JAX':>12}")
    for step, (found, expected) in enumerate(zip(ours["losses"], jax["losses"], strict=True)):
        print(f"{step:4}{found:12.6f}{expected:12.6f}")
    differences = {
        "hidden states, from transformers": np.abs(ours["hidden"] - reference["hidden"]).max(),
        "pooled output, from transformers": np.abs(ours["pooled"] - reference["pooled"]).max(),
        "losses, relative, from JAX": np.abs(ours["losses"] / jax["losses"] - 1).max(),
    }
    for name, difference in differences.items():
        verdict = "ok" if difference <= TOLERANCE else "FAILED"
        print(f"Largest difference in {name}: {difference:.1e} (limit {TOLERANCE:.0e}) {verdict}")
    return all(difference <= TOLERANCE for difference in differences.values())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    # Each side runs in a process of its own, and leaves its results in the folder.
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side is None:
        with tempfile.TemporaryDirectory() as folder:
            return int(not compare(args.model, Path(folder)))
    results = args.folder / f"{args.side}.npz"
    if args.side == "transformers":
        run_transformers(args.folder / "steppe.npz", results)
    else:
        run_keras(args.model, results)
    return 0


if __name__ == "__main__":
    sys.exit(main())
