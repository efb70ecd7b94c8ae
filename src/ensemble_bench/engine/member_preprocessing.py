"""Preprocess each inner fold of a stack or blend separately.

A member's features then depend only on its own training rows, so on aligned folds its fit serves
two outer folds. The ensemble is fitted on a column of row indices, which its members resolve:
target encoding needs the rows' groups, and mlxtend rejects missing values.
"""

import copy
from collections.abc import Callable
from typing import Self, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import FunctionTransformer

from ensemble_bench.data.dataset import Array, Dataset, Matrix
from ensemble_bench.engine.fit_cache import FitCache, compute_content_key
from ensemble_bench.estimators.introspection import iter_estimators, list_members
from ensemble_bench.estimators.preprocessing import has_stable_columns
from ensemble_bench.estimators.requirements import selects_columns_by_index
from ensemble_bench.estimators.steps import EstimatorWrapper
from ensemble_bench.libraries import PASSTHROUGH_PARAMETERS, has_trait
from ensemble_bench.libraries.traits import Trait
from ensemble_bench.pickling import hash_object
from ensemble_bench.pipeline import TabularPipeline


def can_separate_members(
    pipeline: TabularPipeline, dataset: Dataset, rows: Array, inner_labels: Array | None
) -> bool:
    """Return whether it is a stack or blend whose members can each be fitted from raw rows."""
    ensemble = pipeline.estimator
    if inner_labels is None or not has_trait(ensemble, Trait.SPLITS_ROWS):
        return False
    members = list_members(ensemble)
    if not members or any(getattr(ensemble, name, False) for name in PASSTHROUGH_PARAMETERS):
        return False
    if pipeline.preprocessing is None or not any(map(_may_select_columns, members)):
        return True
    # An index must refer to the same feature in every inner fit and in the final one.
    return has_stable_columns(dataset, rows, inner_labels)


def _may_select_columns(member: BaseEstimator) -> bool:
    has_function = any(isinstance(each, FunctionTransformer) for each in iter_estimators(member))
    return has_function or selects_columns_by_index(member)


class FoldPreprocessor:
    """The preprocessing of one ensemble. It is charged once for each result that it uses."""

    def __init__(
        self, pipeline: TabularPipeline, dataset: Dataset, seed: int, cache: FitCache
    ) -> None:
        self._pipeline, self._dataset = copy.copy(pipeline), dataset
        self._seed, self._cache = seed, cache
        self._prefix = hash_object((pipeline.preprocessing, seed))
        self._values: dict[object, object] = {}
        # The dtype distinguishes row indices from features, which may be integers too.
        self._index_dtype = np.int32 if dataset.X.dtype == np.int64 else np.int64

    def make_index_column(self, rows: Array) -> Array:
        return rows.astype(self._index_dtype)[:, None]

    def fit_rows(self, rows: Array, y: Array) -> tuple[BaseEstimator, Matrix]:
        """Return a transformer that is fitted on `rows` of the dataset, and their features."""

        def fit_preprocessing() -> tuple[BaseEstimator, Matrix]:
            features = self._pipeline.fit_preprocessing_on(self._dataset, rows, y, self._seed)
            return self._pipeline.preprocessing_, features

        return self._get_value((self._prefix, hash_object((rows, y))), fit_preprocessing)

    def transform_rows(self, transformer: BaseEstimator, X: Matrix) -> Matrix:
        """`X` is a column of row indices, or rows like those of the dataset's matrix."""
        rows = self._dataset.X[X[:, 0]] if X.dtype == self._index_dtype else X
        if (key := compute_content_key("", rows)) is None:
            return transformer.transform(rows)
        return self._get_value((transformer, key), lambda: transformer.transform(rows))

    def _get_value[T](self, key: object, compute: Callable[[], T]) -> T:
        if key not in self._values:
            self._values[key] = self._cache.get_charged_value(key, compute)
        return cast("T", self._values[key])

    def __deepcopy__(self, _: object) -> Self:
        return self  # Every clone of a member uses the same one.

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return list, ()  # It is no part of a model's size.


class PreprocessedMember(EstimatorWrapper):
    def __init__(self, estimator: BaseEstimator, preprocessor: FoldPreprocessor) -> None:
        self.estimator = estimator
        self.preprocessor = preprocessor

    def fit(self, X: Array, y: Array, **params: Array) -> Self:
        """`X` is a column of row indices."""
        self.preprocessing_, features = self.preprocessor.fit_rows(X[:, 0], y)
        self.estimator_ = clone(self.estimator).fit(features, y, **params)
        return self

    def transform_features(self, X: Matrix) -> Matrix:
        return self.preprocessor.transform_rows(self.preprocessing_, X)
