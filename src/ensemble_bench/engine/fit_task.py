"""Fit a pipeline on one fold, and return its timed predictions for the held-out rows."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from joblib import parallel_config
from msgspec import Struct
from sklearn import config_context
from sklearn.base import BaseEstimator

from ensemble_bench.data.dataset import Array, Dataset, Matrix
from ensemble_bench.engine.clocks import Seconds
from ensemble_bench.engine.fit_cache import CachedEstimator, FitCache
from ensemble_bench.engine.footprint import measure_peak_memory, measure_pickled_size
from ensemble_bench.engine.member_preprocessing import FoldPreprocessor, PreprocessedMember
from ensemble_bench.errors import NotApplicable
from ensemble_bench.estimators.introspection import replace_members
from ensemble_bench.estimators.responses import RESPONSE_METHODS, decode_response
from ensemble_bench.estimators.strong.ensemble import FoldEnsemble
from ensemble_bench.pipeline import TabularPipeline, seed_global_generators, select_source_rows
from ensemble_bench.scoring.metrics import Metric
from ensemble_bench.scoring.scores import GroundTruth, get_response_method


@dataclass(frozen=True)
class FittedFold:
    """The input of a probe. `X_train` and `X_test` are not yet preprocessed."""

    pipeline: TabularPipeline
    dataset: Dataset
    X_train: Matrix
    y_train: Array
    X_test: Matrix
    y_test: Array
    ground_truth: GroundTruth  # Of the test rows.

    @property
    def model(self) -> BaseEstimator:
        estimator = self.pipeline.estimator_
        return estimator.unwrap() if isinstance(estimator, CachedEstimator) else estimator


# Runs in the worker after the timing, and returns any picklable value.
type Probe = Callable[[FittedFold], object]


class FoldResult(Struct, frozen=True, kw_only=True):
    responses: dict[str, np.ndarray]  # By response method, in the dataset's class order.
    fit_time: Seconds
    response_times: dict[str, Seconds]
    reused_cpu: float  # The part of the times that another job spent.
    model_bytes: int | None
    scorer_values: dict[str, float]  # For the metrics that read the estimator.
    probe_values: dict[str, object]
    member_weights: dict[str, float] = {}


@dataclass(frozen=True, eq=False, kw_only=True)
class FitTask:
    pipeline: TabularPipeline  # Without its schema, which arrives with the dataset.
    train: Array
    test: Array
    seed: int
    metrics: tuple[Metric, ...]  # The first one's response is computed first.
    all_responses: bool  # Also compute the responses that no metric needs.
    cache_namespace: str | None  # None disables sharing.
    measure_size: bool
    probes: Mapping[str, Probe]
    inner_labels: Array | None = None  # The inner fold of each of `train`, if they are aligned.
    has_separate_members: bool = False  # See `can_separate_members`.

    @property
    def can_share_members(self) -> bool:
        """Whether stored predictions suffice, because nothing reads the fitted members."""
        reads_estimator = self.probes or any(each.reads_estimator for each in self.metrics)
        return self.cache_namespace is not None and not reads_estimator

    @property
    def identity(self) -> FitTask:
        """The task without the fields that do not affect its result."""
        if not self.all_responses:
            return self
        return replace(self, metrics=tuple(each for each in self.metrics if each.reads_estimator))

    def __call__(self, dataset: Dataset, cache: FitCache) -> FoldResult:
        # Folds already use every core. Only a call that names its backend starts processes.
        with config_context(**self.pipeline.sklearn_config), parallel_config("sequential"):
            return self._run(dataset, cache)

    def measure_peak_memory(self, dataset: Dataset, _: FitCache) -> int:
        task = replace(self, measure_size=False, all_responses=False, probes={})
        return measure_peak_memory(lambda: task(dataset, FitCache(enabled=False)))

    def _run(self, dataset: Dataset, cache: FitCache) -> FoldResult:
        pipeline = copy.copy(self.pipeline)
        pipeline.schema = dataset.schema
        estimator = pipeline.clone_estimator(dataset, self.train, self.seed, self.inner_labels)
        if self.cache_namespace is not None:
            estimator = cache.wrap(estimator, self.cache_namespace)
        X_train, X_test = (
            pipeline.select_rows(dataset, r, self.train) for r in (self.train, self.test)
        )
        truth = GroundTruth.from_dataset(dataset)
        train_truth, test_truth = truth.take(self.train), truth.take(self.test)
        y_train = pipeline.encode_target(train_truth.y)
        fit_input = X_train
        if self.has_separate_members and pipeline.preprocessing is not None:
            preprocessor = FoldPreprocessor(pipeline, dataset, self.seed, cache)
            replace_members(estimator, lambda member: PreprocessedMember(member, preprocessor))
            pipeline.preprocessing, fit_input = None, preprocessor.make_index_column(self.train)
        seed_global_generators(self.seed)

        reused_cpu, start_time = cache.reused_cpu, cache.read_clock()
        pipeline.fit_rows(estimator, fit_input, y_train, dataset, self.train, self.seed)
        fit_end_time = cache.read_clock()
        features = pipeline.preprocess(X_test)
        preprocessing_time = cache.read_clock().subtract(fit_end_time)

        responses, response_times = {}, {}
        for method, is_required in self._select_responses(pipeline).items():
            response_start_time = cache.read_clock()
            try:
                values = getattr(estimator, method)(features)
                elapsed = cache.read_clock().subtract(response_start_time)
                responses[method] = pipeline.encode_response(method, values)
                response_times[method] = elapsed.add(preprocessing_time)
            except Exception:
                if is_required:
                    raise
            if len(responses) == 1:
                timed_reused_cpu = cache.reused_cpu - reused_cpu

        view = FittedFold(pipeline, dataset, X_train, y_train, X_test, test_truth.y, test_truth)
        fitted_parts = (pipeline.preprocessing_, estimator)
        return FoldResult(
            responses=responses,
            fit_time=fit_end_time.subtract(start_time),
            response_times=response_times,
            reused_cpu=timed_reused_cpu,
            scorer_values=self._run_scorers(view),
            model_bytes=measure_pickled_size(fitted_parts) if self.measure_size else None,
            probe_values={name: probe(view) for name, probe in self.probes.items()},
            member_weights=estimator.get_member_weights()
            if isinstance(estimator, FoldEnsemble)
            else {},
        )

    def _select_responses(self, pipeline: TabularPipeline) -> dict[str, bool]:
        """Return the methods to call, each with whether its failure fails the task."""
        available = [method for method in RESPONSE_METHODS if hasattr(pipeline, method)]
        methods: dict[str, bool] = {}
        for metric in self.metrics:
            try:
                method = get_response_method(metric, available, len(pipeline.classes))
                methods.setdefault(method, not methods)
            except NotApplicable:
                if not methods:
                    raise
        return dict.fromkeys([*methods, *available * self.all_responses], False) | methods

    def _run_scorers(self, fold: FittedFold) -> dict[str, float]:
        """A scorer gets the user's own estimator and rows, or else the pipeline and raw rows."""
        scorers = {m.name: m.scorer for m in self.metrics if m.scorer and m.reads_estimator}
        if not scorers:
            return {}
        pipeline, truth = fold.pipeline, fold.ground_truth
        if pipeline.input_format != "matrix" and not pipeline.encode_labels:
            model, X = fold.model, fold.X_test
        else:
            model, X = pipeline, select_source_rows(fold.dataset, self.test)
        y, params = decode_response("predict", truth.y, truth.labels), truth.get_score_params()
        return {name: float(scorer(model, X, y, **params)) for name, scorer in scorers.items()}
