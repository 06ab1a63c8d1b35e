"""Every loss, with its gradient, and every metric, both with sample weights."""

from functools import partial

import keras
import numpy as np
from keras import losses, metrics

from .common import (
    classes_of,
    integers,
    loss_and_gradients,
    normal,
    to_numpy,
    traced,
    uniform,
)

ROWS, CLASSES = 12, 4
LABELS = integers(CLASSES, ROWS)
SCORES, WEIGHTS = uniform(ROWS, CLASSES), 2 * uniform(ROWS)
PROBABILITIES = SCORES / SCORES.sum(axis=1, keepdims=True)
ONE_HOT = np.eye(CLASSES, dtype="float32")[LABELS]


def data_for(name):
    """Targets, predictions and weights of the kind that a loss or a metric of this name takes."""
    if name in ("Accuracy", "IoU", "MeanIoU"):
        return LABELS, integers(CLASSES, ROWS, seed=1), WEIGHTS
    if name == "CTC":
        return integers(CLASSES, ROWS, 3), normal(ROWS, 7, CLASSES), WEIGHTS
    if name == "BinaryIoU":
        return ONE_HOT[:, 0], SCORES[:, 0], WEIGHTS
    if name.startswith("Sparse") or name in ("Circle", "CategoricalGeneralizedCrossEntropy"):
        return LABELS, PROBABILITIES, WEIGHTS
    if name.startswith(("Mean", "Root", "R2", "Huber", "LogCosh")) or "Correlation" in name:
        return 3 * uniform(ROWS, CLASSES, seed=1), SCORES, WEIGHTS
    if name in ("Dice", "Tversky"):
        return ONE_HOT, SCORES, None
    return ONE_HOT, PROBABILITIES if "Categorical" in name else SCORES, WEIGHTS


def loss(name, **options):
    targets, predictions, weights = data_for(name)
    if options.get("from_logits"):
        predictions = 3 * normal(ROWS, CLASSES)
    function = getattr(losses, name)(**options)
    return loss_and_gradients(lambda p: (function(targets, p, weights), ()), [], [predictions])


def metric(name, **options):
    tracker = getattr(metrics, name)(**options)
    targets, predictions, weights = data_for(name)
    arguments = [predictions] if name in ("Mean", "Sum") else [targets, predictions]

    def after_two_updates(weights, *arguments):
        tracker.update_state(*arguments)
        tracker.update_state(*(x[::-1] for x in arguments), sample_weight=weights)
        return tracker.result()

    if name in ("F1Score", "FBetaScore", "R2Score") or options.get("multi_label"):
        tracker.update_state(*arguments)  # These make their variables on first use.
    return to_numpy(traced(after_two_updates)(weights, *arguments))


METRIC_OPTIONS = {
    "PrecisionAtRecall": {"recall": 0.5},
    "RecallAtPrecision": {"precision": 0.2},
    "SensitivityAtSpecificity": {"specificity": 0.5},
    "SpecificityAtSensitivity": {"sensitivity": 0.5},
    "IoU": {"num_classes": CLASSES, "target_class_ids": [0, 2]},
    "MeanIoU": {"num_classes": CLASSES},
    "OneHotIoU": {"num_classes": CLASSES, "target_class_ids": [1, 3]},
    "OneHotMeanIoU": {"num_classes": CLASSES},
    "MeanMetricWrapper": {"fn": losses.huber},
    "TopKCategoricalAccuracy": {"k": 2},
    "SparseTopKCategoricalAccuracy": {"k": 2},
}

CASES = (
    {f"loss_{name}": partial(loss, name) for name in classes_of(losses, losses.Loss)}
    | {
        f"loss_{name}_from_logits": partial(loss, name, from_logits=True)
        for name in classes_of(losses, losses.Loss)
        if name.endswith("Crossentropy")
    }
    | {
        f"metric_{name}": partial(metric, name, **METRIC_OPTIONS.get(name, {}))
        for name in classes_of(metrics, keras.Metric)
    }
    | {
        "loss_smoothed": partial(loss, "CategoricalCrossentropy", label_smoothing=0.1),
        "loss_ignoring_a_class": partial(loss, "SparseCategoricalCrossentropy", ignore_class=1),
        "metric_AUC_PR": partial(metric, "AUC", curve="PR", thresholds=[0.2, 0.5, 0.6]),
        "metric_AUC_multi_label": partial(metric, "AUC", multi_label=True),
        "metric_Precision_top_k": partial(metric, "Precision", top_k=2),
    }
)
