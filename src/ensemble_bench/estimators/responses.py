"""The outputs of an estimator's response methods, and their mapping between class orders."""

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

from ensemble_bench.data.dataset import Array

RESPONSE_METHODS = ("predict", "predict_proba", "decision_function")

type Responses = dict[str, Array]  # By response method.


def make_booster_responses(output: Array, has_classes: bool) -> dict[str, Array]:
    """Convert a native booster's output, which for two classes is the second one's probability."""
    if not has_classes:
        return {"predict": output}
    probabilities = output if output.ndim == 2 else np.column_stack([1 - output, output])
    return {"predict": probabilities.argmax(axis=1), "predict_proba": probabilities}


def map_response(method: str, values: Array, class_indices: Array, class_count: int) -> Array:
    """Renumber the classes in a classifier's response: class `i` becomes `class_indices[i]`.

    A class that is not in `class_indices` gets probability 0, and the lowest decision value.
    """
    if method == "predict":
        return class_indices[values]
    if np.array_equal(class_indices, np.arange(class_count)):
        return values
    if values.ndim == 1:  # A binary decision function is the margin of the second class.
        if class_count == 2:
            return -values
        values = np.column_stack([-values, values])
    fill_value = 0 if method == "predict_proba" else np.finfo(np.float32).min
    mapped = np.full((len(values), class_count), fill_value, dtype=values.dtype)
    mapped[:, class_indices] = values
    return mapped


def decode_response(method: str, values: Array, labels: Array) -> Array:
    """Convert a response over indices into `labels` to scikit-learn's: labels, in sorted order."""
    if not len(labels):
        return values
    if method == "predict":
        return labels[values]
    return map_response(method, values, labels.argsort().argsort(), len(labels))


def find_label_indices(values: Array, labels: Array) -> Array:
    """Return the index in `labels` of each of `values`."""
    order = labels.argsort()
    indices = order[np.searchsorted(labels, values, sorter=order).clip(max=len(labels) - 1)]
    if (unknown := labels[indices] != values).any():
        label = values[unknown].tolist()[0]
        raise ValueError(f"The model returned the label {label!r}, which is not in the target.")
    return indices


def make_tags(is_classifier: bool) -> Tags:
    if is_classifier:
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())
    return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())
