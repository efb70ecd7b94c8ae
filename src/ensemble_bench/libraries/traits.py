"""Properties of library estimators that scikit-learn's tags do not describe."""

from enum import Flag, auto


class Trait(Flag):
    NONE = 0
    # A fit depends only on the parameters and the data, unless it draws from NumPy's generator.
    DETERMINISTIC = auto()
    # The same, if `random_state` is an integer.
    SEEDED = auto()
    # On a small table, refitting costs less than the idle core that sharing would cause.
    INSTANT = auto()
    # It needs an out-of-fold prediction for every training row.
    PREDICTS_EVERY_ROW = auto()
    # It passes all its rows, in order, to each nested estimator.
    FORWARDS_ROWS = auto()
    # It passes all its rows, or one side of its `cv` splits, in order, to each nested estimator.
    SPLITS_ROWS = auto()
    # It uses only the last of its `cv` splits.
    USES_LAST_SPLIT = auto()
    # It never fits its nested estimator.
    FROZEN = auto()
    # It passes `sample_weight` on to the estimator in its `estimator` or `regressor` parameter.
    FORWARDS_WEIGHTS = auto()
    # Its nested estimators do not receive the original labels from it.
    ENCODES_LABELS = auto()
    # `predict` returns the first class with the highest `predict_proba`.
    PREDICTS_ARGMAX = auto()
    # The same to the last bit, since `predict` is computed from those probabilities.
    COUNTS_VOTES = auto()
    # It ignores the features by design.
    PREDICTS_CONSTANT = auto()
    # It selects or encodes the columns of a raw table.
    PREPARES_COLUMNS = auto()


def expand_names(*prefixes: str) -> list[str]:
    """Return the classifier's and the regressor's class name for each of `prefixes`."""
    return [prefix + suffix for prefix in prefixes for suffix in ("Classifier", "Regressor")]
