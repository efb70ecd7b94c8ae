"""Cross-validate cases: one `FitTask` per fold, then scores from the `FoldResult`s."""

import math
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Protocol, cast

from msgspec import structs
from sklearn.base import clone

from ensemble_bench.data.dataset import Array, Dataset
from ensemble_bench.engine.case_config import make_case_config
from ensemble_bench.engine.fit_task import FitTask, FoldResult, Probe
from ensemble_bench.engine.job import (
    Job,
    JobFailure,
    JobResult,
    JobSuccess,
)
from ensemble_bench.engine.measurements import CapturedWarning, convert_warnings
from ensemble_bench.engine.member_preprocessing import can_separate_members
from ensemble_bench.engine.runner import Engine
from ensemble_bench.engine.scheduling import Placement, Workload, schedule_workloads
from ensemble_bench.engine.stages import run_fold_jobs
from ensemble_bench.estimators.introspection import limit_threads
from ensemble_bench.pickling import hash_object
from ensemble_bench.pipeline import TabularPipeline
from ensemble_bench.results.model import Case, CaseConfig, Fold, Suite
from ensemble_bench.scoring.blocks import assign_blocks
from ensemble_bench.scoring.cases import CasePredictions, add_metrics, add_scores
from ensemble_bench.scoring.constant_predictions import describe_constant_predictions
from ensemble_bench.scoring.folds import FoldPredictions
from ensemble_bench.scoring.metrics import Metric
from ensemble_bench.scoring.scores import GroundTruth, get_response_method
from ensemble_bench.splits.aligned import label_outer_folds, select_inner_labels
from ensemble_bench.splits.folds import Folds, limit_training_rows
from ensemble_bench.text import format_count


class Runnable(Protocol):
    """Anything that the engine can measure as one case: a `CaseSpec`, or a search."""

    def run(self, engine: Engine) -> CaseResult: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class CaseSpec:
    """One method on one dataset's folds."""

    method: str
    pipeline: TabularPipeline | JobFailure  # A failure if it could not be built.
    dataset: Dataset
    folds: Folds
    metrics: tuple[Metric, ...]
    seed: int = 0
    suite: Suite = "compare"
    family: str = "own"
    description: str = ""
    members: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    max_rows: int | None = None
    align_folds: bool = False  # Where possible, the other outer folds are the inner folds.
    probes: Mapping[str, Probe] = frozendict()
    all_responses: bool = False  # Keep every response, so that any metric can be computed later.
    measure_footprint: bool = True
    record_config: bool = True  # False if only the scores are used. It skips block errors too.
    allow_pooling: bool = True  # False reproduces a run that averaged degenerate folds.

    def run(self, engine: Engine) -> CaseResult:
        return evaluate_cases(engine, [self])[0]

    def make_config(self) -> CaseConfig | None:
        if isinstance(self.pipeline, JobFailure):
            return None
        arguments = self.folds, self.metrics, self.seed, self.max_rows, self.align_folds
        return make_case_config(self.pipeline, *arguments)


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    case: Case
    spec: CaseSpec
    fold_results: Sequence[FoldResult] = ()
    probe_values: Sequence[Mapping[str, object]] = ()  # For each fold.
    predictions: CasePredictions | None = None
    warnings: Sequence[CapturedWarning] = ()

    def get_probe_values[T](self, name: str, _: type[T]) -> list[T]:
        """Return what the probe `name` returned on each fold. The second argument is its type."""
        return [cast("T", values[name]) for values in self.probe_values]

    @property
    def spent_cpu(self) -> float:
        """The case's CPU seconds without the fits that it reused, or that ran as separate tasks."""
        reused_cpu = sum(result.reused_cpu for result in self.fold_results)
        return sum(fold.cpu for fold in self.case.folds) - reused_cpu


def evaluate_cases(
    engine: Engine, specs: Sequence[CaseSpec], label: str = "Fitting"
) -> list[CaseResult]:
    """Fit, time and score every fold of `specs`. A failed case is a result too."""
    results: dict[Hashable, list[JobResult[FoldResult]]] = defaultdict(list)
    pipelines, workloads = {}, []
    for index, spec in enumerate(specs):
        if isinstance(pipeline := _prepare_pipeline(spec.pipeline), JobFailure):
            results[index] = [pipeline]
            continue
        pipelines[index] = pipeline
        row_count = min(spec.folds.train_row_count, spec.max_rows or spec.dataset.row_count)
        workloads.append(Workload(pipeline.estimator, spec.dataset, spec.folds.checksum, row_count))
    placements = schedule_workloads(workloads, engine.config.sharing)
    get_labels, jobs = cache(label_outer_folds), list[Job[FoldResult]]()
    for (index, pipeline), placement in zip(pipelines.items(), placements, strict=True):
        spec = specs[index]
        labels = get_labels(spec.dataset, spec.folds) if spec.align_folds else None
        jobs += _make_jobs(spec, pipeline, placement, labels, owner=index)
    for job, result in zip(jobs, run_fold_jobs(engine, jobs, label), strict=True):
        results[job.owner].append(result)
    peaks = _measure_peaks(engine, jobs, results) if engine.config.memory else {}
    get_blocks = cache(assign_blocks)
    return [
        _build_result(spec, results[i], peaks.get(i), get_blocks(spec.dataset, spec.folds))
        for i, spec in enumerate(specs)
    ]


def _prepare_pipeline(pipeline: TabularPipeline | JobFailure) -> TabularPipeline | JobFailure:
    if isinstance(pipeline, JobFailure):
        return pipeline
    try:
        prepared = clone(pipeline)
        prepared.schema = None
        limit_threads(prepared.estimator)
    except Exception as error:
        return JobFailure.from_exception(error)
    return prepared


def _make_jobs(
    spec: CaseSpec,
    pipeline: TabularPipeline,
    placement: Placement,
    fold_labels: Sequence[Array | None] | None,
    owner: int,
) -> Iterator[Job[FoldResult]]:
    config = pipeline.sklearn_config
    reads_estimator = any(metric.reads_estimator for metric in spec.metrics)
    # Metadata routing and a scorer that inspects the user's estimator would see the proxies.
    can_share = not (
        config.get("enable_metadata_routing") or (reads_estimator and spec.family == "own")
    )
    namespace = hash_object(repr((spec.folds.checksum, sorted(config.items()))))
    for index, (train, test) in enumerate(spec.folds.splits):
        rows = limit_training_rows(spec.dataset, train, spec.max_rows, spec.seed)
        labels = select_inner_labels(
            spec.dataset, fold_labels[index] if fold_labels else None, rows
        )
        task = FitTask(
            pipeline=pipeline,
            train=rows,
            test=test,
            seed=spec.seed,
            metrics=spec.metrics,
            all_responses=spec.all_responses,
            cache_namespace=f"{namespace}/" if can_share else None,
            measure_size=index == 0 and spec.measure_footprint,
            probes=spec.probes,
            inner_labels=labels,
            has_separate_members=can_separate_members(pipeline, spec.dataset, rows, labels),
        )
        yield Job(
            function=task,
            result_type=FoldResult,
            dataset=spec.dataset,
            estimated_seconds=placement.estimated_seconds,
            batch=(placement.group, index),
            owner=owner,
            needs_source=reads_estimator or pipeline.input_format != "matrix",
            identity=task.identity,
            cache_prefixes=tuple(f"{namespace}/{key}" for key in placement.sharing_keys),
        )


def _measure_peaks(
    engine: Engine,
    jobs: Sequence[Job[FoldResult]],
    results: Mapping[Hashable, Sequence[JobResult[FoldResult]]],
) -> dict[Hashable, JobResult[int]]:
    """Refit each first fold in a new process, because a warm worker reuses freed memory."""
    peak_jobs = {
        job.owner: Job(
            function=job.function.measure_peak_memory,
            result_type=int,
            dataset=job.dataset,
            estimated_seconds=job.estimated_seconds + 1,
            needs_source=job.needs_source,
            needs_new_process=True,
        )
        for job in jobs
        if isinstance(job.function, FitTask)
        and job.function.measure_size
        and all(isinstance(result, JobSuccess) for result in results[job.owner])
    }
    return dict(zip(peak_jobs, engine.run(list(peak_jobs.values()), "Memory"), strict=True))


def _build_result(
    spec: CaseSpec,
    results: Sequence[JobResult[FoldResult]],
    peak: JobResult[int] | None,
    blocks: Array,
) -> CaseResult:
    notes = list(spec.notes)
    if spec.max_rows and spec.folds.train_row_count > spec.max_rows:
        notes.append(
            f"It trains on a sample of {spec.max_rows:,} rows; --all-rows lifts the limit."
        )
    if count := spec.folds.omitted_count:
        notes.append(f"Omitted {format_count(count, 'fold')} whose training rows have one class.")
    case = Case(
        id=f"{spec.dataset.name}/{spec.method}",
        suite=spec.suite,
        dataset=spec.dataset.name,
        method=spec.method,
        metric=spec.metrics[0].name,
        higher_is_better=spec.metrics[0].higher_is_better,
        verdict="passed",
        family=spec.family,
        description=spec.description,
        members=list(spec.members),
        config=spec.make_config() if spec.record_config else None,
        seed=spec.seed,
        folds_checksum=spec.folds.checksum,
        test_train_ratio=spec.folds.test_train_ratio,
        notes=notes,
    )
    if isinstance(peak, JobFailure):
        results = [JobFailure(f"Measuring its memory failed. {peak.reason}")]
    failure = next((result for result in results if isinstance(result, JobFailure)), None)
    if failure is None:
        try:
            successes = [result for result in results if isinstance(result, JobSuccess)]
            peak_bytes = peak.value if isinstance(peak, JobSuccess) else None
            return _score_case(spec, case, successes, peak_bytes, blocks)
        except Exception as error:
            failure = JobFailure.from_exception(error)
    verdict = "not applicable" if failure.not_applicable else "failed"
    failed_case = structs.replace(case, verdict=verdict, reason=failure.reason)
    return CaseResult(case=failed_case, spec=spec)


def _make_fold(success: JobSuccess[FoldResult], timed_method: str) -> Fold:
    fit, predict = success.value.fit_time, success.value.response_times[timed_method]
    return Fold(
        score=math.nan,  # `add_scores` sets it.
        fit_cpu=round(max(fit.cpu, 0.0), 6),
        fit_wall=round(fit.wall, 6),
        predict_cpu=round(max(predict.cpu, 0.0), 6),
        predict_wall=round(predict.wall, 6),
        waiting=round(max(fit.waiting + predict.waiting, 0.0), 4),
        calibration_seconds=success.calibration_seconds,
        resumed=success.resumed,
    )


def _score_case(
    spec: CaseSpec,
    case: Case,
    successes: Sequence[JobSuccess[FoldResult]],
    peak_bytes: int | None,
    blocks: Array,
) -> CaseResult:
    results = [success.value for success in successes]
    truth = GroundTruth.from_dataset(spec.dataset, blocks if spec.record_config else None)
    predictions = [
        FoldPredictions(truth.take(test), result.responses, result.scorer_values)
        for (_, test), result in zip(spec.folds.splits, results, strict=True)
    ]
    with warnings.catch_warnings(record=True, action="always") as caught:
        timed_method = get_response_method(spec.metrics[0], results[0].responses, len(truth.labels))
        case = structs.replace(case, folds=[_make_fold(each, timed_method) for each in successes])
        case = add_scores(case, spec.metrics[0], predictions, spec.allow_pooling)
        case = add_metrics(case, spec.metrics[1:], predictions, spec.allow_pooling)
    captured = convert_warnings([*(w for success in successes for w in success.warnings), *caught])
    notes = case.notes + list(dict.fromkeys(warning.summary for warning in captured))[:3]
    if isinstance(spec.pipeline, TabularPipeline):
        notes += describe_constant_predictions(spec.pipeline.estimator, spec.folds, predictions)
    rows = [spec.dataset.row_indices[test] for _, test in spec.folds.splits]
    sizes = {"model_bytes": results[0].model_bytes, "peak_bytes": peak_bytes}
    weights = {
        name: round(fmean(each.member_weights[name] for each in results), 4)
        for name in results[0].member_weights
    }
    return CaseResult(
        case=structs.replace(case, notes=notes, weights=weights, **sizes),
        spec=spec,
        fold_results=results,
        probe_values=[result.probe_values for result in results],
        predictions=CasePredictions(case.dataset, case.method, predictions, rows),
        warnings=captured,
    )
