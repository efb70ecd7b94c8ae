"""Permutation importance of a table's columns, from one extra fit whose cost is bounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import pandas as pd
from msgspec import structs

from ensemble_bench.data.dataset import Array, Dataset, Matrix
from ensemble_bench.engine.evaluation import CaseResult, CaseSpec, evaluate_cases
from ensemble_bench.engine.fit_task import FittedFold
from ensemble_bench.engine.runner import Engine
from ensemble_bench.errors import NotApplicable
from ensemble_bench.estimators.requirements import get_input_tags
from ensemble_bench.estimators.responses import RESPONSE_METHODS
from ensemble_bench.pipeline import TabularPipeline
from ensemble_bench.planning import Planner
from ensemble_bench.report.formatting import format_duration
from ensemble_bench.report.leaderboard import get_oriented_mean, is_scored
from ensemble_bench.report.leaderboard_summary import DUMMY
from ensemble_bench.results.model import ColumnImportance, PermutationImportance, orient_score
from ensemble_bench.scoring.metrics import BUILTIN_METRICS, Metric
from ensemble_bench.scoring.scores import compute_score, get_response_method
from ensemble_bench.splits.folds import Folds, limit_training_rows
from ensemble_bench.text import format_count

MAX_TRAINING_ROWS = 20_000
MAX_TEST_ROWS = 2000
MAX_STORED_COLUMNS = 20
REPEAT_COUNT = 3
BUDGET_FRACTION = 0.05  # Of the CPU time that the single models were charged.
MIN_BUDGET_SECONDS = 2.0  # On a small table, fixed costs make the estimate several times too high.
_MIN_TEST_ROWS = 20
_SECONDS_PER_SCORE = 0.001

type ColumnIndices = dict[str, list[int]]  # Each table column's indices in the model's input.


@dataclass(frozen=True)
class PermutationProbe:
    """Return, for each column and repeat, how much worse the score is with the column shuffled."""

    columns: ColumnIndices
    metric: Metric
    seed: int

    def __call__(self, fold: FittedFold) -> list[list[float]]:
        pipeline, truth, row_count = fold.pipeline, fold.ground_truth, len(fold.y_test)
        available = [method for method in RESPONSE_METHODS if hasattr(pipeline, method)]
        method = get_response_method(self.metric, available, len(truth.labels))

        def score_copies(X: Matrix) -> Array:
            output = getattr(fold.model, method)(pipeline.preprocess(X))
            parts = np.split(pipeline.encode_response(method, output), len(X) // row_count)
            scores = (compute_score(self.metric, truth, {method: part}) for part in parts)
            return np.array([orient_score(each, self.metric.higher_is_better) for each in scores])

        # The repeats are stacked, because a call to predict has a high fixed cost.
        random = np.random.default_rng(self.seed)
        order = np.concatenate([random.permutation(row_count) for _ in range(REPEAT_COUNT)])
        baseline = score_copies(fold.X_test)
        return [
            (baseline - score_copies(_shuffle_columns(fold.X_test, indices, order))).tolist()
            for indices in self.columns.values()
        ]


def _shuffle_columns(X: Matrix, indices: list[int], order: Array) -> Matrix:
    """Repeat the rows of `X` to the length of `order`, and take columns `indices` in `order`."""
    rows = np.arange(len(order)) % len(X)
    if not isinstance(X, pd.DataFrame):
        shuffled = X[rows]
        shuffled[:, indices] = X[:, indices][order]
        return shuffled
    frame = X.iloc[rows].reset_index(drop=True)
    for index in indices:
        frame.isetitem(index, X.iloc[order, index].reset_index(drop=True))
    return frame


def measure_importances(
    engine: Engine, comparisons: Sequence[Sequence[CaseResult]]
) -> list[PermutationImportance]:
    """Return a result for each item of `comparisons`, which holds the cases of one dataset."""
    importances, specs = {}, {}
    for index, results in enumerate(comparisons):
        try:
            specs[index] = _plan_refit(results)
        except NotApplicable as error:
            importances[index] = PermutationImportance(reason=str(error))
    refits = evaluate_cases(engine, list(specs.values()), "Importances") if specs else []
    importances |= zip(specs, map(_summarize_refit, refits), strict=True)
    return [importances[index] for index in range(len(comparisons))]


def _map_columns(pipeline: object, dataset: Dataset) -> ColumnIndices:
    """Return nothing if the model's input has no columns that can be shuffled."""
    if not isinstance(pipeline, TabularPipeline) or dataset.is_sparse:
        return {}
    if pipeline.input_format == "matrix":  # A date has several features.
        names = [each.name for each in dataset.schema.feature_columns for _ in each.feature_names]
    elif get_input_tags(pipeline.estimator).pairwise:
        return {}
    elif pipeline.input_format == "frame":
        names = list(pipeline.columns)
    else:
        is_matrix = isinstance(dataset.source, np.ndarray) and dataset.source.ndim == 2
        names = list(dataset.schema.source_columns) if is_matrix else []
    columns: ColumnIndices = {}
    for index, name in enumerate(names):
        columns.setdefault(name, []).append(index)
    return columns


def _plan_refit(results: Sequence[CaseResult]) -> CaseSpec:
    """Return a one-fold case of the best method within the budget, or raise NotApplicable."""
    scored = [result for result in results if is_scored(result.case)]
    # A constant has no importances, and a built-in combiner would refit all its members.
    singles = [each for each in scored if each.case.method != DUMMY and not each.case.members]
    # Charged times do not depend on which fits were shared or resumed.
    total_seconds = sum(fold.cpu for each in singles or scored for fold in each.case.folds)
    singles = singles or [_extract_top_member(each) for each in scored if each.case.weights]
    if not singles:
        raise NotApplicable("No single model that uses the features was scored.")
    first = singles[0].spec
    train, test = first.folds.splits[-1]  # In time order, it has the most training rows.
    if len(test) < _MIN_TEST_ROWS:
        raise NotApplicable(f"A fold has fewer than {_MIN_TEST_ROWS} held-out rows.")
    train = limit_training_rows(first.dataset, train, MAX_TRAINING_ROWS, first.seed)
    test = limit_training_rows(first.dataset, test, MAX_TEST_ROWS, first.seed)
    metric = first.metrics[0]
    if metric.reads_estimator:
        metric = BUILTIN_METRICS["accuracy" if first.dataset.classes else "rmse"]
    budget = max(BUDGET_FRACTION * total_seconds, MIN_BUDGET_SECONDS)

    reason = "The models' input is sparse, or has no columns to shuffle."
    for result in sorted(singles, key=lambda each: -get_oriented_mean(each.case)):
        if not (columns := _map_columns(result.spec.pipeline, first.dataset)):
            continue
        if _estimate_seconds(result, len(train), len(test), len(columns)) <= budget:
            return replace(
                result.spec,
                folds=Folds([(train, test)]),
                metrics=(metric,),
                probes={"importance": PermutationProbe(columns, metric, first.seed)},
                align_folds=False,
                all_responses=False,
                measure_footprint=False,
                record_config=False,
            )
        reason = (
            f"With any compared model, refitting and shuffling"
            f" {format_count(len(columns), 'column')} would exceed the budget of"
            f" {format_duration(budget)} of CPU."
        )
    raise NotApplicable(reason)


def _extract_top_member(result: CaseResult) -> CaseResult:
    """Return the ensemble's member with the largest weight, with an equal share of its times."""
    spec, case = result.spec, result.case
    name, count = max(case.weights, key=case.weights.__getitem__), len(case.weights)
    folds = [
        structs.replace(each, fit_cpu=each.fit_cpu / count, predict_cpu=each.predict_cpu / count)
        for each in case.folds
    ]
    return CaseResult(
        case=structs.replace(case, method=name, folds=folds),
        spec=Planner(spec.dataset, spec.folds, spec.metrics, spec.seed).plan_case(name, name),
    )


def _estimate_seconds(
    result: CaseResult, train_count: int, test_count: int, column_count: int
) -> float:
    """Scale the times of the last fold linearly with the row counts."""
    fold, (train, test) = result.case.folds[-1], result.spec.folds.splits[-1]
    fitted_count = min(len(train), result.spec.max_rows or len(train))
    score_seconds = fold.predict_cpu * test_count / len(test) + _SECONDS_PER_SCORE
    fit_seconds = (fold.fit_cpu + (fold.waiting or 0)) * min(train_count / fitted_count, 1)
    return fit_seconds + (1 + column_count * REPEAT_COUNT) * score_seconds


def _summarize_refit(result: CaseResult) -> PermutationImportance:
    spec, case = result.spec, result.case
    if not case.folds:
        return PermutationImportance(reason=f"Refitting {case.method} failed. {case.reason}")
    [losses] = result.get_probe_values("importance", list[list[float]])
    if not np.isfinite(losses).all():
        return PermutationImportance(reason=f"{case.metric} is undefined on shuffled rows.")
    columns = [
        ColumnImportance(name=name, mean=fmean(values), low=min(values), high=max(values))
        for name, values in zip(_map_columns(spec.pipeline, spec.dataset), losses, strict=True)
    ]
    [(train, test)] = spec.folds.splits
    return PermutationImportance(
        method=case.method,
        metric=case.metric,
        training_rows=min(len(train), spec.max_rows or len(train)),
        test_rows=len(test),
        column_count=len(columns),
        columns=sorted(columns, key=lambda column: -column.mean)[:MAX_STORED_COLUMNS],
    )
