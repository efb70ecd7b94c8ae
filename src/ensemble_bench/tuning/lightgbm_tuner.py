"""LightGBM: the walkthrough's five stages, and which of their candidates are the same model."""

from collections.abc import Sequence
from functools import partial
from typing import cast

from msgspec.structs import asdict

from ensemble_bench.engine.job import Job, JobFailure
from ensemble_bench.engine.runner import Engine
from ensemble_bench.engine.scheduling import estimate_fit_seconds
from ensemble_bench.libraries.lightgbm import DETERMINISTIC_PARAMS, import_lightgbm
from ensemble_bench.planning import Planner
from ensemble_bench.results.model import Params
from ensemble_bench.tuning.equivalence import EquivalenceCache
from ensemble_bench.tuning.lightgbm_bins import (
    TRAINING_ONLY,
    find_equivalent_max_bins,
    select_binning_params,
)
from ensemble_bench.tuning.lightgbm_cv import CrossValidation, CvResult
from ensemble_bench.tuning.stages import SAMPLING_FRACTIONS, StagePlan
from ensemble_bench.tuning.tuner import CandidateResult, Tuner

STAGES = [
    StagePlan(
        "leaves and depth", {"num_leaves": list(range(5, 100, 5)), "max_depth": list(range(3, 8))}
    ),
    StagePlan(
        "bins and leaf size",
        {"max_bin": list(range(5, 256, 10)), "min_data_in_leaf": list(range(1, 102, 10))},
    ),
    StagePlan(
        "column and row sampling",
        {
            "feature_fraction": SAMPLING_FRACTIONS,
            "bagging_fraction": SAMPLING_FRACTIONS,
            "bagging_freq": list(range(0, 50, 5)),
        },
    ),
    StagePlan(
        "L1 and L2 penalties",
        {
            "lambda_l1": [1e-5, 1e-3, 0.1, 0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0],
            "lambda_l2": [1e-5, 1e-3, 0.1, 0.0, 0.1, 0.4, 0.6, 0.7, 0.9, 1.0],
        },
    ),
    StagePlan("least gain of a split", {"min_split_gain": [n / 10 for n in range(11)]}),
]
# Equivalence is proved only for these. An alias or another parameter could invalidate the proof.
ANALYZED_PARAMS = TRAINING_ONLY | {"max_bin"}
DEFAULTS = {
    "bagging_fraction": 1.0,
    "bagging_freq": 0,
    "feature_fraction": 1.0,
    "lambda_l1": 0.0,
    "lambda_l2": 0.0,
    "min_split_gain": 0.0,
}
DEFAULT_MAX_BIN = 255
LIMITS = {
    "num_leaves": range(2, 131_073),
    "max_depth": range(-(2**31), 2**31),
    "bagging_freq": range(1, 2**31),  # A lower value disables bagging.
}


class LightGBMTuner(Tuner):
    kind = "lightgbm"
    densifies = False
    last_tie_wins = True  # As in the walkthrough.
    # With the filter on, binning depends on min_data_in_leaf, and so on the candidates' order.
    initial_params = frozendict(learning_rate=0.1, feature_pre_filter=False, **DETERMINISTIC_PARAMS)

    def __init__(self, planner: Planner) -> None:
        lgb = import_lightgbm()
        super().__init__(
            lgb.LGBMClassifier() if planner.dataset.classes else lgb.LGBMRegressor(), planner
        )
        self._cache = EquivalenceCache(LIMITS)
        self._equivalent_max_bins: dict[int, int] = {}

    def score_candidates(
        self, engine: Engine, candidates: Sequence[Params], label: str
    ) -> list[CandidateResult]:
        if self.metric.reads_estimator:  # Early stopping has no estimator to give to the scorer.
            return super().score_candidates(engine, candidates, label)
        fit_candidates = partial(self._fit_candidates, engine, label)
        changed = {
            name for c in candidates for name in c if c[name] != self.initial_params.get(name, ...)
        }
        if not changed <= ANALYZED_PARAMS:
            return fit_candidates(list(candidates), [])
        self._compare_max_bins(engine, candidates, label)
        return self._cache.score_candidates(
            list(map(self._normalize_params, candidates)), fit_candidates
        )

    def _normalize_params(self, params: Params) -> Params:
        """Fill in the defaults and remove what has no effect, so that each model has one key."""
        params = DEFAULTS | params
        fraction, frequency = params["bagging_fraction"], params["bagging_freq"]
        is_valid = isinstance(fraction, int | float) and 0 < fraction <= 1
        if is_valid and type(frequency) is int and (fraction == 1 or frequency <= 0):
            del params["bagging_fraction"], params["bagging_freq"]
        depth, leaf_count = params.get("max_depth"), params.get("num_leaves")
        has_leaf_limit = type(leaf_count) is int and leaf_count in LIMITS["num_leaves"]
        if (
            type(depth) is int
            and has_leaf_limit
            and 0 < depth < cast("int", leaf_count).bit_length()
        ):
            params["num_leaves"] = 2**depth  # LightGBM would allocate histograms for all of them.
        if type(max_bin := params.get("max_bin")) is int:
            params["max_bin"] = self._equivalent_max_bins.get(max_bin, max_bin)
        return params

    def _compare_max_bins(self, engine: Engine, candidates: Sequence[Params], label: str) -> None:
        limits = {limit for params in candidates if type(limit := params.get("max_bin")) is int}
        if len(limits) > 1 and not self._equivalent_max_bins:
            function = partial(
                find_equivalent_max_bins, dict(self.initial_params), sorted(limits, reverse=True)
            )
            job = Job(
                function=function,
                result_type=list[int],
                dataset=self.planner.dataset,
                estimated_seconds=1,
            )
            (result,) = engine.run([job], label)
            equivalent = [] if isinstance(result, JobFailure) else result.value
            self._equivalent_max_bins = dict.fromkeys(equivalent, max(limits))

    def _fit_candidates(
        self, engine: Engine, label: str, candidates: list[Params], measured_limits: list[str]
    ) -> list[CandidateResult]:
        dataset, folds = self.planner.dataset, self.planner.folds
        measure_trees = bool({"num_leaves", "max_depth"} & set(measured_limits))
        binnings = [repr(select_binning_params(params)) for params in candidates]
        # A worker keeps its last binning. If there are many, each goes to only one worker.
        batch_by_binning = len(set(binnings)) >= 4 * engine.config.worker_count
        seconds = estimate_fit_seconds(self.estimator, dataset, dataset.row_count)
        seconds *= len(folds.splits)
        jobs = [
            Job(
                function=CrossValidation(
                    params,
                    self.metric,
                    folds.splits,
                    self.planner.seed,
                    f"{dataset.digest}/{folds.checksum}",
                    measure_trees,
                ),
                result_type=CvResult,
                dataset=dataset,
                estimated_seconds=seconds * _estimate_bin_factor(params),
                batch=binning if batch_by_binning else None,
            )
            for params, binning in zip(candidates, binnings, strict=True)
        ]
        return [
            CandidateResult(error=result.reason)
            if isinstance(result, JobFailure)
            else CandidateResult(**asdict(result.value), resumed=result.resumed)
            for result in engine.run(jobs, label)
        ]


def _estimate_bin_factor(params: Params) -> float:
    """More bins take longer, so their batches start first."""
    max_bin = params.get("max_bin")
    return (1 + max(max_bin, 0) / DEFAULT_MAX_BIN) / 2 if type(max_bin) is int else 1
