"""A booster's budgeted search: its folds boost in lockstep, and stop at one round count."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from sklearn import config_context

from ensemble_bench.data.dataset import Array, Dataset, Matrix
from ensemble_bench.engine.fit_cache import FitCache
from ensemble_bench.engine.job import Job, JobFailure
from ensemble_bench.engine.runner import Engine
from ensemble_bench.engine.scheduling import estimate_fit_seconds
from ensemble_bench.estimators.rescaling import Scaling
from ensemble_bench.estimators.responses import make_booster_responses
from ensemble_bench.estimators.steps import Split
from ensemble_bench.libraries import get_booster_library
from ensemble_bench.methods.strong_defaults import EARLY_STOPPING_ROUNDS
from ensemble_bench.pipeline import TabularPipeline
from ensemble_bench.results.model import Params
from ensemble_bench.scoring.cases import score_folds
from ensemble_bench.scoring.folds import FoldPredictions
from ensemble_bench.scoring.metrics import Metric
from ensemble_bench.scoring.scores import GroundTruth
from ensemble_bench.splits.folds import Folds
from ensemble_bench.tuning.pruning import PruningTuner, count_pruning_folds, misses_cutoff
from ensemble_bench.tuning.search import add_rounds
from ensemble_bench.tuning.tuner import CandidateResult

STEP_ROUNDS = 5  # The loss is evaluated after each step.
# A higher learning rate stops sooner: after this much rate times rounds without a gain.
STOPPING_SHRINKAGE = 3.0


class StepwiseBooster(Protocol):
    def add_rounds(self, count: int) -> list[float]:
        """Boost `count` more rounds, and return the test rows' losses. An AUC is negated."""

    def predict(self, rounds: int) -> Array:
        """Return the test rows' values or probabilities, as they were after `rounds`."""


class _Fold(NamedTuple):
    pipeline: TabularPipeline  # Its preprocessing and target encoding are fitted.
    train: tuple[Matrix, Array, Array | None]  # Features, target and weights.
    test: tuple[Matrix, Array, Array | None]
    truth: GroundTruth


_last_folds: dict[str, list[_Fold]] = {}


class EarlyStoppingTuner(PruningTuner):
    kind = "early stopping"

    def score_candidates(
        self, engine: Engine, candidates: Sequence[Params], label: str, cutoff: float | None = None
    ) -> list[CandidateResult]:
        """A candidate that cannot stop early, or a scorer that needs a model, gets whole fits."""
        jobs = {i: job for i, c in enumerate(candidates) if (job := self._make_job(c, cutoff))}
        results = [CandidateResult()] * len(candidates)
        for index, result in zip(jobs, engine.run(list(jobs.values()), label), strict=True):
            results[index] = (
                CandidateResult(error=result.reason)
                if isinstance(result, JobFailure)
                else replace(result.value, resumed=result.resumed)
            )
        unscored = {
            index: add_rounds(candidates[index], result)
            for index, result in enumerate(results)
            if (index not in jobs or self.metric.reads_estimator) and not result.error
        }
        if unscored:
            refitted = super().score_candidates(engine, list(unscored.values()), label, cutoff)
            for index, refit in zip(unscored, refitted, strict=True):
                cpu = refit.cpu + results[index].cpu
                results[index] = replace(refit, rounds=results[index].rounds, cpu=cpu)
        return results

    def _make_job(self, params: Params, cutoff: float | None) -> Job[CandidateResult] | None:
        pipeline, dataset = self.plan_candidate(params, self.planner).pipeline, self.planner.dataset
        if isinstance(pipeline, JobFailure):
            return None
        estimator = pipeline.set_params(schema=None).estimator  # Its job reads only the matrix.
        rate, rounds = estimator.learning_rate, estimator.n_estimators
        is_valid = (
            isinstance(rate, int | float) and isinstance(rounds, int) and min(rate, rounds) > 0
        )
        if not (is_valid and get_booster_library(estimator).can_boost_stepwise(estimator)):
            return None
        folds_key = repr((dataset.digest, Folds(self.splits).checksum, self.planner.seed))
        metric = None if self.metric.reads_estimator else self.metric
        return Job(
            function=_Boosting(pipeline, self.splits, folds_key, self.planner.seed, metric, cutoff),
            result_type=CandidateResult,
            dataset=dataset,
            estimated_seconds=estimate_fit_seconds(estimator, dataset, dataset.row_count),
        )


@dataclass(frozen=True, eq=False)
class _Boosting:
    """The job for one candidate. Each fold's model is the one that `pipeline` would fit."""

    pipeline: TabularPipeline
    splits: list[Split]
    folds_key: str
    seed: int
    metric: Metric | None  # With None, it finds only the round count.
    cutoff: float | None

    def __call__(self, dataset: Dataset, _: FitCache) -> CandidateResult:
        start_time = time.process_time()
        if self.folds_key not in _last_folds:
            _last_folds.clear()
            with config_context(**self.pipeline.sklearn_config):
                _last_folds[self.folds_key] = [self._prepare_fold(dataset, *s) for s in self.splits]
        folds, estimator = _last_folds[self.folds_key], self.pipeline.estimator
        library = get_booster_library(estimator)
        stopping_metric = self.metric.function_name if self.metric else ""
        if len(dataset.classes) > 2:  # The libraries' multiclass AUC is not scikit-learn's.
            stopping_metric = ""
        runs: list[_Run] = []
        result = CandidateResult()
        for count in dict.fromkeys([count_pruning_folds(len(folds)), len(folds)]):
            for fold in folds[len(runs) : count]:
                class_count = len(getattr(fold.pipeline, "class_indices_", ()))
                arguments = (estimator, fold.train, fold.test, class_count, stopping_metric)
                runs.append(_Run(fold, library.StepwiseBooster(*arguments), []))
            rounds = self._find_best_rounds(runs)
            result = replace(result, rounds=rounds)
            if self.metric is None:
                continue
            scores = score_folds(self.metric, [run.predict_fold(rounds) for run in runs])
            score = float(np.mean(scores))
            if count == len(folds):
                result = replace(result, score=score, deviation=float(np.std(scores)))
            else:
                result = replace(result, partial_score=score)
                if misses_cutoff(score, self.cutoff, self.metric):
                    break
        return replace(result, cpu=time.process_time() - start_time)

    def _prepare_fold(self, dataset: Dataset, train: Array, test: Array) -> _Fold:
        pipeline, truth = copy.copy(self.pipeline), GroundTruth.from_dataset(dataset)
        train_truth, test_truth = truth.take(train), truth.take(test)
        y_train = pipeline.encode_target(train_truth.y)
        X_train = pipeline.fit_preprocessing_on(dataset, train, y_train, self.seed)
        weights = test_truth.weights
        if dataset.classes:
            y_test = np.searchsorted(pipeline.class_indices_[:-1], test_truth.y)
            if not (is_known := pipeline.class_indices_[y_test] == test_truth.y).all():
                weights = is_known * test_truth.normalize_weights()  # No round can predict these.
        else:
            y_test = Scaling(*pipeline.target_scaling_).apply(test_truth.y)
        test_data = (pipeline.preprocess(dataset.X[test]), y_test, weights)
        return _Fold(pipeline, (X_train, y_train, train_truth.weights), test_data, test_truth)

    def _find_best_rounds(self, runs: list[_Run]) -> int:
        """Boost until no loss, summed over the folds, is falling. Return the latest minimum.

        An AUC alone is noisy enough to stop far too early, and is often best after the log loss.
        """
        params = self.pipeline.estimator.get_params()
        max_rounds = params["n_estimators"]
        stopping_rounds = min(EARLY_STOPPING_ROUNDS, STOPPING_SHRINKAGE / params["learning_rate"])
        best_losses, best_rounds, rounds = np.array(np.inf), 0, 0
        while rounds < min(best_rounds + stopping_rounds, max_rounds):
            step, previous = rounds // STEP_ROUNDS, rounds
            rounds = min(rounds + STEP_ROUNDS, max_rounds)
            for run in runs:
                if len(run.losses) == step:
                    run.losses.append(run.booster.add_rounds(rounds - previous))
            losses = np.nansum([run.losses[step] for run in runs], axis=0)
            if (losses < best_losses).any():
                best_losses, best_rounds = np.minimum(losses, best_losses), rounds
        return best_rounds or rounds


class _Run(NamedTuple):
    fold: _Fold
    booster: StepwiseBooster
    losses: list[list[float]]  # After each step.

    def predict_fold(self, rounds: int) -> FoldPredictions:
        output, pipeline = self.booster.predict(rounds), self.fold.pipeline
        responses = make_booster_responses(output, bool(pipeline.classes))
        encoded = {name: pipeline.encode_response(name, each) for name, each in responses.items()}
        return FoldPredictions(self.fold.truth, encoded)
