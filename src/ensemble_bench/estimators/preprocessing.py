"""Rescaling, imputation and encoding, as a transformer that is fitted inside each fold."""

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from ensemble_bench.data.dataset import Array, Dataset
from ensemble_bench.estimators.rescaling import Rescaler
from ensemble_bench.estimators.steps import densify_matrix
from ensemble_bench.estimators.target_encoding import CrossFittedEncoder

MAX_CATEGORIES = 32  # A column with more gets target encoding instead of indicators.
MAX_DENSE_CELLS = 20_000_000
ENCODER_STEP = "crossfittedencoder"  # The name that `make_pipeline` gives it.

_needs_rescaling: WeakKeyDictionary[Dataset, bool] = WeakKeyDictionary()


def must_stay_sparse(dataset: Dataset) -> bool:
    return dataset.is_sparse and dataset.row_count * dataset.X.shape[1] > MAX_DENSE_CELLS


def make_imputer() -> SimpleImputer:
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return imputer.set_output(transform="default")


def make_preprocessing(
    dataset: Dataset, densify: bool = True, rescale: bool = True, encode_by_target: bool = True
) -> BaseEstimator | None:
    """Return a transformer that gives complete numbers, or None if `dataset.X` needs none."""
    steps: list[BaseEstimator] = []
    if densify and dataset.is_sparse and not must_stay_sparse(dataset):
        # XGBoost reads a sparse zero as missing, so the file format would change its score.
        steps.append(FunctionTransformer(densify_matrix))
    if rescale and _has_extreme_columns(dataset):
        steps.append(Rescaler())
    if encoded := list_high_cardinality_columns(dataset) if encode_by_target else []:
        steps.append(CrossFittedEncoder(encoded, bool(dataset.classes)))
    if dataset.categorical:
        encoder = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES, sparse_output=False
        )
        columns = [("categories", encoder, [i for i in dataset.categorical if i not in encoded])]
        last = ColumnTransformer(columns, remainder=make_imputer()).set_output(transform="default")
        return make_pipeline(*steps, last) if steps else last
    steps += [make_imputer()] if dataset.has_missing else []
    return make_pipeline(*steps) if steps else None


def list_high_cardinality_columns(dataset: Dataset) -> list[int]:
    columns = dataset.schema.feature_columns
    level_counts = [len(getattr(c, "levels", ())) for c in columns for _ in c.feature_names]
    return [index for index in dataset.categorical if level_counts[index] > MAX_CATEGORIES]


def has_stable_columns(dataset: Dataset, rows: Array, fold_labels: Array) -> bool:
    """Return whether the preprocessing outputs the same columns without any one fold of `rows`."""
    if dataset.is_sparse:
        return not dataset.has_missing
    X, encoded = dataset.X[rows], list_high_cardinality_columns(dataset)
    is_missing = np.isnan(X)
    # Each distinct value in these adds a column: a category, a missing value or an encoded class.
    sources = [X[:, index] for index in dataset.categorical if index not in encoded]
    sources += [
        is_missing[:, index]
        for index in np.flatnonzero(is_missing.any(axis=0))
        if index not in dataset.categorical
    ]
    sources += [dataset.y[rows]] if encoded and dataset.classes else []
    labels = pd.Series(fold_labels)
    return all(labels.groupby(each, dropna=False).nunique().min() > 1 for each in sources)


def encodes_by_target(preprocessing: BaseEstimator | None) -> bool:
    return isinstance(preprocessing, Pipeline) and ENCODER_STEP in preprocessing.named_steps


def _has_extreme_columns(dataset: Dataset) -> bool:
    if dataset not in _needs_rescaling:  # A search plans hundreds of cases on one dataset.
        _needs_rescaling[dataset] = not Rescaler().fit(dataset.X).is_identity()
    return _needs_rescaling[dataset]


def densifies_input(preprocessing: BaseEstimator | None) -> bool:
    return any(
        isinstance(step, FunctionTransformer) for _, step in getattr(preprocessing, "steps", ())
    )


def add_imputer(preprocessing: BaseEstimator | None, dataset: Dataset) -> BaseEstimator | None:
    """Extend the result of `make_preprocessing` to later rows that have missing values."""
    if dataset.categorical or dataset.has_missing:
        return preprocessing
    return make_imputer() if preprocessing is None else make_pipeline(preprocessing, make_imputer())
