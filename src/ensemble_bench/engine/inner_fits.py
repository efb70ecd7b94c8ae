"""Fit the members of a library's stack or blend on aligned inner folds, before the ensemble runs.

Each task returns cache entries. The real ensemble then finds its members' fits in its cache by the
content of their rows, so a missing entry costs time and never changes a score.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from joblib import parallel_config
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier

from ensemble_bench.data.dataset import Array, Dataset
from ensemble_bench.engine.fit_cache import CacheEntry, FitCache
from ensemble_bench.engine.fit_task import FitTask
from ensemble_bench.engine.footprint import measure_pickled_size
from ensemble_bench.engine.member_preprocessing import FoldPreprocessor, PreprocessedMember
from ensemble_bench.estimators.introspection import list_members
from ensemble_bench.libraries import has_trait
from ensemble_bench.libraries.mlxtend import stacks_labels
from ensemble_bench.libraries.traits import Trait
from ensemble_bench.pipeline import TabularPipeline, seed_global_generators
from ensemble_bench.splits.aligned import split_by_label


class InnerFit(NamedTuple):
    """One outer fold's use of a member. Its training rows are `outer_train` without `held_out`."""

    outer_train: Array
    held_out: Array  # A mask of `outer_train`.
    outer_test: Array | None  # None if the ensemble refits the member to predict those rows.
    method: str
    measure_size: bool


def iter_inner_fits(task: FitTask) -> Iterator[tuple[BaseEstimator, Array, InnerFit]]:
    """Yield each member of the task's estimator, with its training rows on each inner fold."""
    ensemble = task.pipeline.estimator
    if task.inner_labels is None or not task.has_separate_members:
        return
    is_refitted = has_trait(ensemble, Trait.PREDICTS_EVERY_ROW)
    has_probabilities = is_classifier(ensemble) and not stacks_labels(ensemble)
    method = "predict_proba" if has_probabilities else "predict"
    splits = split_by_label(task.inner_labels)
    for train, test in splits[-1:] if has_trait(ensemble, Trait.USES_LAST_SPLIT) else splits:
        held_out = task.inner_labels == task.inner_labels[test[0]]
        outer_test, measure_size = (None, False) if is_refitted else (task.test, task.measure_size)
        request = InnerFit(task.train, held_out, outer_test, method, measure_size)
        yield from ((member, task.train[train], request) for member in list_members(ensemble))


@dataclass(frozen=True, eq=False)
class InnerFitTask:
    pipeline: TabularPipeline  # Its estimator is the member.
    seed: int
    cache_namespace: str
    requests: tuple[InnerFit, ...]

    def __call__(self, dataset: Dataset, batch_cache: FitCache) -> dict[str, CacheEntry]:
        cache = FitCache(enabled=True)  # The fitted models end with this task.
        cache.warnings = batch_cache.warnings
        pipeline = copy.copy(self.pipeline)
        with config_context(**pipeline.sklearn_config), parallel_config("sequential"):
            for request in self.requests:
                train = request.outer_train[~request.held_out]
                y = pipeline.encode_target(dataset.y[request.outer_train])[~request.held_out]
                params = (
                    {} if dataset.weights is None else {"sample_weight": dataset.weights[train]}
                )
                member = cache.wrap(clone(pipeline.estimator), self.cache_namespace)
                if pipeline.preprocessing is None:
                    X = dataset.X[train]
                else:
                    preprocessor = FoldPreprocessor(pipeline, dataset, self.seed, batch_cache)
                    member = PreprocessedMember(member, preprocessor)
                    X = preprocessor.make_index_column(train)
                seed_global_generators(self.seed)
                respond = getattr(member.fit(X, y, **params), request.method)
                respond(dataset.X[request.outer_train[request.held_out]])
                if request.outer_test is not None:
                    respond(dataset.X[request.outer_test])
                if request.measure_size:
                    measure_pickled_size(member)
        return cache.entries
