"""The job for one LightGBM candidate: `lightgbm.cv`, on data that is binned only once."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from msgspec import Struct
lazy import lightgbm

from ensemble_bench.data.dataset import Array, Dataset
from ensemble_bench.engine.fit_cache import FitCache
from ensemble_bench.estimators.rescaling import Scaling
from ensemble_bench.estimators.responses import make_booster_responses
from ensemble_bench.estimators.steps import Split
from ensemble_bench.libraries.lightgbm import make_score_reader, uses_dart
from ensemble_bench.results.model import Params, orient_score
from ensemble_bench.scoring.metrics import Metric
from ensemble_bench.scoring.scores import GroundTruth, compute_score, is_degenerate
from ensemble_bench.tuning.lightgbm_bins import get_binned_folds

MAX_ROUNDS = 100  # lightgbm.cv's default.
EARLY_STOPPING_ROUNDS = 10
# The metrics that LightGBM computes itself, by objective. Accuracy is one minus its error.
NATIVE_METRICS = {
    ("binary", "accuracy"): "binary_error",
    ("binary", "log_loss"): "binary_logloss",
    ("binary", "roc_auc"): "auc",
    ("multiclass", "accuracy"): "multi_error",
    ("multiclass", "log_loss"): "multi_logloss",
    ("regression", "mae"): "l1",
    ("regression", "mse"): "l2",
    ("regression", "rmse"): "rmse",
}
# The power of the target's unit in each native regression metric.
UNIT_EXPONENTS = {"l1": 1, "l2": 2, "rmse": 1}


class CvResult(Struct):
    score: float
    deviation: float
    rounds: int
    inactive_from: dict[str, int]
    cpu: float


@dataclass(frozen=True)
class CrossValidation:
    """All folds boost in lockstep, and stop when their mean score stops improving."""

    params: Params
    metric: Metric
    splits: list[Split]
    seed: int
    folds_key: str  # It identifies the dataset and `splits`.
    measure_trees: bool

    def __call__(self, dataset: Dataset, _: FitCache) -> CvResult:
        start_time, class_count, name = (
            time.process_time(),
            len(dataset.classes),
            self.metric.library_name,
        )
        objective = {0: "regression", 2: "binary"}.get(class_count, "multiclass")
        native = NATIVE_METRICS.get((objective, name))
        params = {"objective": objective, **self.params, "metric": native or "None"}
        params |= {"num_threads": 1} | ({"num_class": class_count} if class_count > 2 else {})
        max_rounds = cast("int", params.pop("n_estimators", MAX_ROUNDS))
        boosters, readers, units = [], [], []
        truth = GroundTruth.from_dataset(dataset)
        for train, test, rows, scaling in get_binned_folds(
            dataset, self.folds_key, self.splits, self.seed, params
        ):
            if is_degenerate(self.metric, truth.take(rows)):
                continue
            boosters.append(booster := lightgbm.Booster(params, train).add_valid(test, "valid"))
            read_output = partial(self._score_output, booster, truth.take(rows), scaling)
            readers.append(make_score_reader(booster) if native else read_output)
            units.append(scaling.scale ** UNIT_EXPONENTS.get(native or "", 0))

        is_error_rate = bool(native) and name == "accuracy"
        sign = orient_score(1, self.metric.higher_is_better and not is_error_rate)
        best, best_scores, best_round, round_count = -np.inf, [np.nan], 0, 0
        is_dart = uses_dart(params)  # Only its last round counts.
        stopping_rounds = max_rounds if is_dart else EARLY_STOPPING_ROUNDS
        while round_count < (stop := min(best_round + stopping_rounds, max_rounds)):
            # These rounds are certain to run, and one booster at a time stays in the CPU's cache.
            pairs = zip(boosters, readers, strict=True)
            by_round = np.column_stack([_run_rounds(*pair, stop - round_count) for pair in pairs])
            by_round *= units
            for mean, scores in zip((sign * by_round.mean(axis=1)).tolist(), by_round, strict=True):
                round_count += 1
                if mean > best or (is_dart and not np.isnan(mean)):
                    best, best_scores, best_round = mean, scores, round_count
        if not best_round:
            raise ValueError(f"{self.metric.name} is NaN in every round.")
        inactive_from = {"bagging_freq": round_count} | (
            _measure_trees(boosters) if self.measure_trees else {}
        )
        score = float(1 + best if is_error_rate else sign * best)
        cpu = time.process_time() - start_time
        return CvResult(score, float(np.std(best_scores)), best_round, inactive_from, cpu)

    def _score_output(
        self, booster: lightgbm.Booster, truth: GroundTruth, scaling: Scaling
    ) -> float:
        def evaluate_output(output: Array, _: object) -> tuple[str, float, bool]:
            has_classes = bool(len(truth.labels))
            values = output if has_classes else scaling.invert(output)
            responses = make_booster_responses(values, has_classes)
            return self.metric.name, compute_score(self.metric, truth, responses), True

        return booster.eval_valid(evaluate_output)[0][2]


def _run_rounds(
    booster: lightgbm.Booster, read_score: Callable[[], float], count: int
) -> list[float]:
    """Return the score on the test fold after each of `count` further rounds."""
    scores = []
    for _ in range(count):
        booster.update()
        scores.append(read_score())
    return scores


def _measure_trees(boosters: list[lightgbm.Booster]) -> dict[str, int]:
    def measure_depth(node: dict[str, Any]) -> int:
        children = [node[side] for side in ("left_child", "right_child") if side in node]
        return max((1 + measure_depth(child) for child in children), default=0)

    trees = [tree for booster in boosters for tree in booster.dump_model()["tree_info"]]
    # A limit that a tree reached may have stopped it. Only a higher one certainly has not.
    return {
        "num_leaves": 1 + max(tree["num_leaves"] for tree in trees),
        "max_depth": 1 + max(measure_depth(tree["tree_structure"]) for tree in trees),
    }
