"""LightGBM's binned data: build it once per setting, and compare it between settings."""

from typing import NamedTuple

lazy import lightgbm

from ensemble_bench.data.dataset import Array, Dataset, Matrix
from ensemble_bench.engine.fit_cache import FitCache
from ensemble_bench.estimators.preprocessing import (
    list_high_cardinality_columns,
    make_preprocessing,
)
from ensemble_bench.estimators.rescaling import Scaling, compute_target_scaling
from ensemble_bench.estimators.steps import Split
from ensemble_bench.libraries.lightgbm import dump_bins
from ensemble_bench.planning import make_matrix_pipeline
from ensemble_bench.results.model import Params

# Binning does not depend on these, as long as feature_pre_filter is off.
TRAINING_ONLY = frozenset(
    {
        "bagging_fraction",
        "bagging_freq",
        "feature_fraction",
        "lambda_l1",
        "lambda_l2",
        "learning_rate",
        "max_depth",
        "min_data_in_leaf",
        "min_split_gain",
        "n_estimators",
        "num_leaves",
    }
)
MAX_COMPARED_CELLS = 5_000_000  # With more, dumping the bins costs more than it saves.


class BinnedFold(NamedTuple):
    train: lightgbm.Dataset
    test: lightgbm.Dataset
    test_rows: Array
    scaling: Scaling = Scaling()  # Of the labels in `train` and `test`.


_last_binned_folds: dict[str, list[BinnedFold]] = {}


def select_binning_params(params: Params) -> Params:
    if params.get("feature_pre_filter", True):
        return params
    return {name: params[name] for name in sorted(params.keys() - TRAINING_ONLY)}


def get_binned_folds(
    dataset: Dataset, folds_key: str, splits: list[Split], seed: int, params: Params
) -> list[BinnedFold]:
    """Each process caches its last result."""
    binning_params = select_binning_params(params)
    key = repr((folds_key, seed, binning_params))
    if key not in _last_binned_folds:
        _last_binned_folds.clear()
        if _learns_from_target(dataset):
            folds = [_bin_fold(dataset, *split, seed, binning_params) for split in splits]
        else:
            binned = _bin_features(_preprocess_features(dataset), dataset, binning_params)
            folds = [
                BinnedFold(binned.subset(train.tolist()), binned.subset(test.tolist()), test)
                for train, test in splits
            ]
        _last_binned_folds[key] = folds
    return _last_binned_folds[key]


def find_equivalent_max_bins(
    params: Params, max_bins: list[int], dataset: Dataset, _: FitCache
) -> list[int]:
    """Return the leading `max_bins` that put every cell into the same bin as the first one does.

    A small table cannot fill many bins, so all its higher limits give the same model.
    """
    if _learns_from_target(dataset):
        return []
    X = _preprocess_features(dataset)
    if X.shape[0] * X.shape[1] > MAX_COMPARED_CELLS:
        return []
    params = select_binning_params(params) | {"num_threads": 1}
    binnings = (_bin_features(X, dataset, params | {"max_bin": limit}) for limit in max_bins)
    first, equivalent, first_dump = next(binnings), max_bins[:1], b""
    for limit, other in zip(max_bins[1:], binnings, strict=True):
        if _count_bins(other) != _count_bins(first):
            break
        if dump_bins(other) != (first_dump := first_dump or dump_bins(first)):
            break
        equivalent.append(limit)
    return equivalent


def _learns_from_target(dataset: Dataset) -> bool:
    """Return whether the preprocessing reads labels, so that each fold needs its own bins."""
    is_rescaled = not dataset.classes and compute_target_scaling(dataset.y) != Scaling()
    return is_rescaled or bool(list_high_cardinality_columns(dataset))


def _bin_fold(dataset: Dataset, train: Array, test: Array, seed: int, params: Params) -> BinnedFold:
    pipeline = make_matrix_pipeline(lightgbm.LGBMModel(), dataset)
    train_data, test_data = dataset.take(train), dataset.take(test)
    scaling = Scaling() if dataset.classes else compute_target_scaling(train_data.y)
    y_train, y_test = (scaling.apply(each.y) for each in (train_data, test_data))
    X_train = pipeline.fit_preprocessing_on(dataset, train, y_train, seed)
    binned = lightgbm.Dataset(X_train, y_train, weight=train_data.weights, params=params)
    X_test = pipeline.preprocess(test_data.X)
    binned_test = binned.create_valid(X_test, y_test, weight=test_data.weights, params=params)
    return BinnedFold(binned.construct(), binned_test.construct(), test, scaling)


def _preprocess_features(dataset: Dataset) -> Matrix:
    preprocessing = make_preprocessing(dataset)
    return dataset.X if preprocessing is None else preprocessing.fit_transform(dataset.X)


def _bin_features(X: Matrix, dataset: Dataset, params: Params) -> lightgbm.Dataset:
    return lightgbm.Dataset(X, dataset.y, weight=dataset.weights, params=params).construct()


def _count_bins(binned: lightgbm.Dataset) -> list[int]:
    return [binned.feature_num_bin(column) for column in range(binned.num_feature())]
