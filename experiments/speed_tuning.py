"""Time each search beside the plain way of doing it, and compare every candidate's score.

    python experiments/speed_tuning.py              # the tutorials' data
    python experiments/speed_tuning.py FILE...      # tables whose last column is the target

Both sides start with warm workers. The exit status is 1 if any candidate's score differs.
LightGBM prints a line marked Fatal whenever the plain loop changes max_bin, and then bins again.
"""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import plain
from speed_matrix import load_table, time_call, warm_up_both_sides
from tabulate import tabulate

from ensemble_bench.engine.config import EngineConfig
from ensemble_bench.engine.runner import Engine
from ensemble_bench.estimators.preprocessing import make_preprocessing
from ensemble_bench.libraries.xgboost import import_xgboost
from ensemble_bench.locations import BENCHMARKS
from ensemble_bench.scoring.metrics import resolve_metrics
from ensemble_bench.tuning import lightgbm_tuner, stacking_tuner
from ensemble_bench.tuning.search import run_search
from ensemble_bench.tuning.stages import Budget, StagePlan
from ensemble_bench.tuning.tuner import Tuner
from ensemble_bench.tuning.xgboost_tuner import WALKTHROUGH_GRID, XGBoostTuner

# Both axes are the walkthrough's.
DEPTH_AND_TREES = [
    StagePlan("grid", {name: WALKTHROUGH_GRID[name] for name in ("max_depth", "n_estimators")})
]


def load_published_search(technique, test):
    function = runpy.run_path(str(BENCHMARKS / "published" / f"test_{technique}.py"))[test]
    trial = function.pytestmark[0].args[1][0].marks[0].kwargs["plan"]
    return trial.make_tuner(), trial.stages


def iter_tutorial_searches():
    yield "LightGBM, five stages", *load_published_search("lightgbm", "test_search")
    yield (
        "XGBoost, depth and trees",
        load_published_search("xgboost", "test_grid_search")[0],
        DEPTH_AND_TREES,
    )
    yield "stacking grid", *load_published_search("stacking", "test_grid")
    yield (
        "stacking grid, k-NN twice",
        *load_published_search("stacking", "test_grid_with_a_model_twice"),
    )


def iter_table_searches(path):
    planner = load_table(path)
    metric = {0: "mse", 2: "roc_auc"}.get(len(planner.dataset.classes), "log_loss")
    tuner = lightgbm_tuner.LightGBMTuner(replace(planner, metrics=resolve_metrics(metric)))
    yield "LightGBM, five stages", tuner, lightgbm_tuner.STAGES
    setting, xgb = planner.make_setting(), import_xgboost()
    booster = setting.pick(xgb.XGBClassifier, xgb.XGBRegressor)(learning_rate=0.01, random_state=0)
    yield "XGBoost, depth and trees", XGBoostTuner(booster, planner), DEPTH_AND_TREES
    plans = stacking_tuner.make_default_stages(setting)
    yield "stacking grid", stacking_tuner.make_stacking_tuner(planner, plans[0].grid, Tuner), plans


def time_plain_lightgbm(tuner, plans):
    """Return the scores, and the time at the best thread count."""
    data, splits = tuner.planner.dataset, tuner.planner.folds.splits
    preprocessing = make_preprocessing(data)
    X = data.X if preprocessing is None else preprocessing.fit_transform(data.X)
    tasks = {"mse": ("regression", "l2"), "roc_auc": ("binary", "auc")}
    task = tasks.get(tuner.metric.name, ("multiclass", "multi_logloss"))
    arguments = (tuner.initial_params, [plan.grid for plan in plans], X, data.y, splits, *task)
    runs = [
        time_call(plain.score_lightgbm_grids, *arguments, threads)
        for threads in sorted({1, EngineConfig().worker_count})
    ]
    return runs[0][0], min(seconds for _, seconds in runs)


def time_plain_grid(tuner, plans):
    spec = tuner.plan_candidate({}, tuner.planner)
    if isinstance(tuner, XGBoostTuner):
        spec.pipeline.estimator.set_params(n_jobs=1)
    grid = {tuner.prefix + name: values for name, values in plans[0].grid.items()}
    plain.score_spec_grid(spec, {name: values[:1] for name, values in grid.items()})
    return time_call(plain.score_spec_grid, spec, grid)


def time_search(tuner, plans):
    if isinstance(tuner, lightgbm_tuner.LightGBMTuner):  # A tuner remembers its candidates.
        initial_params, tuner = tuner.initial_params, type(tuner)(tuner.planner)
        tuner.initial_params = initial_params
    with Engine(EngineConfig()) as engine:
        return time_call(run_search, engine, tuner, plans, Budget())


def compare_speed(tuner, plans):
    is_lightgbm = isinstance(tuner, lightgbm_tuner.LightGBMTuner)
    # The plain loop over LightGBM has two runs, one per thread count. Each side's faster counts.
    runs = [time_search(tuner, plans)] if is_lightgbm else []
    expected, script = (time_plain_lightgbm if is_lightgbm else time_plain_grid)(tuner, plans)
    runs.append(time_search(tuner, plans))
    print("Our runs:", *(f"{seconds:.2f} s" for _, seconds in runs), file=sys.stderr)
    result, seconds = min(runs, key=lambda run: run[1])
    candidates = [each for stage in result.search.stages for each in stage.candidates]
    different = sum(c.score != score for c, score in zip(candidates, expected, strict=True))
    fitted = sum(candidate.fitted for candidate in candidates)
    return [len(candidates), fitted, script, seconds, script / seconds, different]


def main():
    warm_up_both_sides()
    sources = [iter_table_searches(Path(file)) for file in sys.argv[1:]] or [
        iter_tutorial_searches()
    ]
    rows = [
        [tuner.planner.dataset.name, name, *compare_speed(tuner, plans)]
        for searches in sources
        for name, tuner, plans in searches
    ]
    headers = ["data", "search", "candidates", "fitted", "plain (s)", "ours (s)", "speed-up"]
    print(tabulate(rows, [*headers, "scores that differ"], "pipe", floatfmt=".2f"))
    return int(any(row[-1] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
