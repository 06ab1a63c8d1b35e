"""examples/bert.py beside its peers. It downloads BERT, and needs transformers.

python -m bench pretrained --install
build/peers/frameworks/bin/pytest tests/interop/check_bert.py
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODEL = "google-bert/bert-base-uncased"
LENGTH, BATCH, STEPS = 32, 4, 10
TOLERANCE = 1e-4


def run_keras(results):
    """Saves the first batch's texts and hidden states, and each step's loss."""
    import bert

    folder = bert.checkpoint_folder(MODEL)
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


def results_on(backend, folder):
    env = os.environ | {"KERAS_BACKEND": backend, "PYTHONPATH": str(EXAMPLES)}
    subprocess.run([sys.executable, "-P", __file__, folder / "results.npz"], env=env, check=True)
    return dict(np.load(folder / "results.npz"))


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return results_on("steppe", tmp_path_factory.mktemp("bert"))


def test_the_hidden_states_are_those_of_transformers(ours):
    """It starts from the texts, so that the example's tokens are checked too."""
    import torch
    from transformers import BertModel, BertTokenizer

    folder = str(ours["folder"])
    inputs = BertTokenizer.from_pretrained(folder)(
        ours["texts"].tolist(), padding="max_length", max_length=LENGTH, return_tensors="pt"
    )
    with torch.no_grad():
        output = BertModel.from_pretrained(folder).eval()(**inputs, output_hidden_states=True)
    np.testing.assert_allclose(ours["hidden"], torch.stack(output.hidden_states), 0, TOLERANCE)
    np.testing.assert_allclose(ours["pooled"], output.pooler_output, 0, TOLERANCE)


def test_fine_tuning_gives_the_losses_of_jax(ours, tmp_path):
    np.testing.assert_allclose(ours["losses"], results_on("jax", tmp_path)["losses"], TOLERANCE)


if __name__ == "__main__":
    run_keras(sys.argv[1])
