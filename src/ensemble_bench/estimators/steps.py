"""Small components of the built-in methods and of inner splits."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metaestimators import available_if

from ensemble_bench.data.dataset import Array, Matrix

type Split = tuple[Array, Array]  # Training rows, test rows.


def drop_column_subset(X: Matrix, subset: int, subset_count: int, seed: int) -> Matrix:
    """Partition the columns into `subset_count` random subsets, and drop one of them."""
    kept = np.random.RandomState(seed).permutation(X.shape[1]) % subset_count != subset
    return X[:, np.flatnonzero(kept)] if kept.any() else X


def average_probabilities(probabilities: Array, member_count: int) -> Array:
    """Average the members' blocks of class probabilities."""
    return probabilities.reshape(len(probabilities), member_count, -1).mean(axis=1)


def densify_matrix(X: Matrix) -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()


def sample_rows(y: Array, limit: int, seed: int, keep_every_class: bool) -> Array:
    """Return the sorted indices of `limit` random rows, plus one of each class that they miss."""
    order = np.random.RandomState(seed).permutation(len(y))
    first_rows = order[np.unique(y[order], return_index=True)[1]] if keep_every_class else order[:0]
    return np.union1d(order[:limit], first_rows)


class EstimatorWrapper(MetaEstimatorMixin, BaseEstimator):
    """Base class that delegates everything except `fit` to the fitted `estimator_`."""

    estimator: BaseEstimator
    estimator_: BaseEstimator

    @property
    def classes_(self) -> Array:
        return self.estimator_.classes_

    def predict(self, X: Matrix) -> Array:
        return self.estimator_.predict(self.transform_features(X))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Matrix) -> Array:
        return self.estimator_.predict_proba(self.transform_features(X))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Matrix) -> Array:
        return self.estimator_.decision_function(self.transform_features(X))

    def transform_features(self, X: Matrix) -> Matrix:
        return X

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


class RowCapped(EstimatorWrapper):
    """Fit `estimator` on a random sample of about `max_rows` rows."""

    def __init__(self, estimator: BaseEstimator, max_rows: int, random_state: int) -> None:
        self.estimator = estimator
        self.max_rows = max_rows
        self.random_state = random_state

    def fit(self, X: Matrix, y: Array) -> Self:
        is_classifier = get_tags(self).estimator_type == "classifier"
        rows = sample_rows(y, self.max_rows, self.random_state, is_classifier)
        self.estimator_ = clone(self.estimator).fit(X[rows], y[rows])
        return self


class FixedSplits(BaseCrossValidator):
    """Precomputed splits for each row count that `X` can have."""

    def __init__(self, splits: dict[int, list[Split]]) -> None:
        self.splits = splits

    def split(self, X: Matrix, y: object = None, groups: object = None) -> Iterator[Split]:
        return iter(self.splits[X.shape[0] if hasattr(X, "shape") else len(X)])

    def get_n_splits(self, X: Matrix = None, y: object = None, groups: object = None) -> int:
        return len(next(iter(self.splits.values())) if X is None else list(self.split(X)))

    def __deepcopy__(self, _: object) -> Self:
        return self  # It is immutable, and every clone of its estimator would copy it.


class RowSubset(EstimatorWrapper):
    """Fit a stack's meta model on only the rows that have out-of-fold predictions.

    The one split of `rows` holds the indices of the features, and those of their labels.
    """

    def __init__(self, estimator: BaseEstimator, rows: FixedSplits) -> None:
        self.estimator = estimator
        self.rows = rows

    def fit(self, X: Matrix, y: Array, **fit_params: Array) -> Self:
        ((feature_rows, label_rows),) = self.rows.split(X)
        X, y = indexable(X, np.asarray(y))
        params = {name: np.asarray(values)[label_rows] for name, values in fit_params.items()}
        self.estimator_ = clone(self.estimator).fit(X[feature_rows], y[label_rows], **params)
        return self

    def set_params(self, **params: object) -> Self:
        """Forward `params`, so that a search's parameter paths stay valid."""
        self.estimator.set_params(**params)
        return self
