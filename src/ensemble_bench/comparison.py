"""Compare methods on the user's own data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from msgspec import structs
from sklearn.base import BaseEstimator

from ensemble_bench.engine.config import EngineConfig
from ensemble_bench.engine.evaluation import CaseResult, CaseSpec, evaluate_cases
from ensemble_bench.errors import InputError, format_suggestions
from ensemble_bench.files import PathLike
from ensemble_bench.importance import measure_importances
from ensemble_bench.inputs import load_bundled_planner, load_planner
from ensemble_bench.methods import load_methods
from ensemble_bench.pipeline import TabularPipeline
from ensemble_bench.planning import Planner, fit_final_pipeline
from ensemble_bench.recording import Recorded, Recorder
from ensemble_bench.report.grouping import group_by
from ensemble_bench.report.leaderboard import build_leaderboards
from ensemble_bench.report.terminal import format_leaderboard
from ensemble_bench.results.model import Run
from ensemble_bench.scoring.metrics import MetricSpec, resolve_metrics
from ensemble_bench.scoring.rescoring import PredictionIndex, rescore_run
from ensemble_bench.scoring.summaries import summarize_predictions

type Models = Mapping[str, str | BaseEstimator]  # A string is the name of a built-in method.


class Comparison(Recorded):
    """The result of :func:`compare`. Printing it gives the diagnostics and the leaderboard."""

    @property
    def failures(self) -> dict[str, str]:
        """The reason for each method that failed."""
        return {case.method: case.reason for case in self.run.cases if case.verdict == "failed"}

    @property
    def best_method(self) -> str:
        """The first method of the leaderboard. Of equal means, it is the fastest."""
        if not (ranked := build_leaderboards(self.run)[0].ranked):
            raise InputError("No method has a score, so there is no best one.")
        return ranked[0].method

    def fit_model(self, method: str | None = None) -> TabularPipeline:
        """Refit `method`, by default the best one, on all rows. The model takes raw tables."""
        results = {result.case.method: result for result in self._results}
        if (method := method or self.best_method) not in results:
            raise InputError(f"{method!r} was not compared. {format_suggestions(method, results)}")
        if results[method].case.verdict == "failed":
            raise InputError(f"{method} failed. {results[method].case.reason}")
        return fit_final_pipeline(results[method].spec)

    def rescore(self, metric: MetricSpec) -> Self:
        """Return this result ranked by `metric`, which is computed from the predictions."""
        folds = _index_predictions(self._results)
        _, view = rescore_run(self.run, folds, resolve_metrics(metric))
        return type(self)(summarize_best_methods(view, folds), self._results)

    def format_scores(self) -> str:
        return "\n\n".join(format_leaderboard(self.run, name) for name in self.run.datasets)


def compare(
    X: object = None,
    y: object = None,
    *,
    dataset: str | None = None,
    methods: Sequence[str] | Models | None = None,
    cv: object = None,
    metric: MetricSpec | None = None,
    groups: object = None,
    sample_weight: object = None,
    repeats: int | None = None,
    seed: int = 0,
    all_rows: bool = False,
    out: PathLike | None = None,
    fresh: bool = False,
    jobs: int = -1,
    sharing: bool = True,
    memory: bool = False,
    timeout: float | None = None,
    max_memory: float | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **options: object,
) -> Comparison:
    """Cross-validate methods on the same folds, fitting each shared member once.

    Parameters
    ----------
    X
        An array, DataFrame or sparse matrix, the path of a table, or any sequence of samples that
        your own estimators take.
    y
        The target. Omit it if ``target=`` names a column of `X`.
    dataset
        The name of a bundled dataset, in place of `X` and `y`. Its own metric, folds and repeats
        are the defaults.
    methods
        Names of built-in methods, or a dict of name to estimator (or to a built-in method's
        name). By default, every built-in method that supports the task.
    cv
        A number of folds (default: 5), which respect classes, groups and duplicate rows. They
        also follow entities or time where shuffling would leak, unless ``cv_strategy="shuffled"``.
        Any other value of scikit-learn's ``cv`` is used as it is.
    metric
        A metric's name or a scikit-learn scorer, or a list or dict of them. The first one ranks
        the methods. By default, one that suits the target.
    groups
        A label per row. Rows with the same label stay on one side of every split.
    sample_weight
        A weight per row, or the name of a column. It applies to fits and to scores.
    repeats
        How many times to draw the folds (default: 1).
    all_rows
        Disable the slow methods' limits on training rows.
    out
        A directory for the results and the report. A later call reuses the fits stored there.
    fresh, jobs, sharing, memory, timeout, max_memory, scheduler, progress
        As on the command line.
    **options
        The table options: ``target``, ``task``, ``drop``, ``group``, ``time_order`` and others.

    Raises
    ------
    InputError
        For invalid input. A method that fails raises nothing: see ``Comparison.failures``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> result = compare(X, y, methods=["dummy", "voting_soft"])
    >>> result.leaderboard.method.tolist()
    ['voting_soft', 'dummy']
    >>> result.fit_model().predict(X[[0, 100]])
    array([0, 1])
    """
    config = EngineConfig(
        jobs=jobs,
        sharing=sharing,
        memory=memory,
        timeout=timeout,
        max_memory=max_memory,
        scheduler=scheduler,
        progress=progress,
    )
    recorder = Recorder(config, out, "ensemble_bench.compare(...)", fresh)
    models = _parse_methods(methods)
    if dataset is not None:
        if options or any(each is not None for each in (X, y, groups, sample_weight)):
            raise InputError("dataset= takes no X, y, groups, sample_weight or table option.")
        planner = load_bundled_planner(dataset, cv, metric, seed, repeats, all_rows)
    elif X is None:
        raise InputError("Pass X, or the name of a bundled dataset as dataset=.")
    else:
        planner = load_planner(
            X,
            y,
            cv=cv,
            metric=metric,
            groups=groups,
            sample_weight=sample_weight,
            seed=seed,
            repeats=1 if repeats is None else repeats,
            all_rows=all_rows,
            options=options,
            models=models.values(),
        )
    specs = plan_comparison(planner, models or list_default_methods(planner))
    with recorder:
        recorder.publish_result(result := run_comparison(recorder, specs))
    return result


def list_default_methods(planner: Planner) -> dict[str, str]:
    methods = load_methods().values()
    return {each.name: each.name for each in methods if each.supports_task(planner.dataset.task)}


def plan_comparison(planner: Planner, models: Models) -> list[CaseSpec]:
    return [replace(planner.plan_case(*item), all_responses=True) for item in models.items()]


def run_comparison(recorder: Recorder, specs: Sequence[CaseSpec]) -> Comparison:
    results = evaluate_cases(recorder.engine, specs)
    by_dataset = group_by(results, lambda result: result.case.dataset)
    importances = measure_importances(recorder.engine, list(by_dataset.values()))
    run = recorder.assemble_results(results)
    datasets = {
        name: structs.replace(run.datasets[name], importance=importance)
        for name, importance in zip(by_dataset, importances, strict=True)
    }
    run = structs.replace(run, datasets=datasets)
    return Comparison(summarize_best_methods(run, _index_predictions(results)), results)


def summarize_best_methods(run: Run, predictions: PredictionIndex) -> Run:
    """Return `run` with a `prediction_summary` for only the best method of each leaderboard."""
    summaries = {
        board.best.id: summarize_predictions(folds)
        for board in build_leaderboards(run)
        if board.ranked and (folds := predictions.get((board.dataset, board.best.method)))
    }
    cases = [structs.replace(c, prediction_summary=summaries.get(c.id)) for c in run.cases]
    return structs.replace(run, cases=cases)


def _index_predictions(results: Sequence[CaseResult]) -> PredictionIndex:
    predictions = (result.predictions for result in results if result.predictions)
    return {(each.dataset, each.method): each.folds for each in predictions}


def _parse_methods(methods: Sequence[str] | Models | None) -> Models:
    if methods is None:
        return {}
    if not isinstance(methods, Mapping):
        names = [methods] if isinstance(methods, str) else methods
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise InputError("methods must be a list of names, or a dict of name to estimator.")
        methods = {name: name for name in names}
    if not methods:
        raise InputError("methods is empty.")
    return {str(name): model for name, model in methods.items()}
