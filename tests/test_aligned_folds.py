"""The other outer folds as inner folds."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold, ShuffleSplit

from ensemble_bench import compare
from ensemble_bench.estimators.steps import drop_column_subset
from ensemble_bench.inputs import load_planner
from ensemble_bench.splits.aligned import label_outer_folds

X, y = make_friedman1(60, 6, random_state=0)


@pytest.mark.parametrize(
    ("cv", "groups", "is_aligned"),
    [
        (5, None, True),
        (5, np.arange(60) // 3, True),
        (RepeatedKFold(n_splits=4, n_repeats=2, random_state=0), None, True),
        (3, None, False),
        (LeaveOneOut(), None, False),
        (ShuffleSplit(5, test_size=0.2, random_state=0), None, False),
        (list(KFold(5).split(X))[:4], None, False),
        (list(KFold(5).split(X)), np.arange(60) % 7, False),
    ],
)
def test_only_partitions_that_keep_groups_together_are_aligned(cv, groups, is_aligned):
    planner = load_planner(X, y, cv=cv, groups=groups)
    all_labels = label_outer_folds(planner.dataset, planner.folds)
    assert {labels is not None for labels in all_labels} == {is_aligned}
    for labels, (train, test) in zip(all_labels, planner.folds.splits, strict=True):
        assert labels is None or (
            len({*labels[test]}) == 1 and labels[test[0]] not in labels[train]
        )


def make_table(kind):
    """The preprocessing of every kind but "complete" differs from fold to fold."""
    table = pd.DataFrame(X).add_prefix("x")
    if kind == "missing values":
        table.loc[::7, "x0"] = np.nan
    if kind == "many categories":
        table["city"] = pd.Categorical([f"city {index % 34}" for index in range(60)])
    return table


@pytest.mark.parametrize(
    ("kind", "weights"),
    [("complete", None), ("missing values", None), ("many categories", np.arange(60) % 3 + 1)],
)
@pytest.mark.usefixtures("small_ensembles")
def test_combiners_share_ten_inner_fits_and_five_outer_ones(monkeypatch, weights, kind):
    sizes, fit = [], RandomForestRegressor.fit

    def count_fit(self, X, y, sample_weight=None):
        sizes.append(len(y))
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(RandomForestRegressor, "fit", count_fit)
    methods = ["random_forest", "voting_soft", "blending", "stacking", "stacking_kfold"]
    monkeypatch.setattr("ensemble_bench.engine.footprint.MAX_INLINE_BYTES", 0)
    arguments = {"methods": methods, "sample_weight": weights, "jobs": 0, "cv": KFold(5)}
    shared = compare(make_table(kind), y, **arguments)
    assert sorted(sizes) == [36] * 10 + [48] * 5
    alone = compare(make_table(kind), y, sharing=False, **arguments)
    assert shared.scores.score.tolist() == alone.scores.score.tolist()


@pytest.mark.parametrize("rows", [[0], [0, 20], [0, 20, 40]])
@pytest.mark.parametrize("value", [np.nan, "rare"])
@pytest.mark.usefixtures("small_ensembles")
def test_subspace_members_see_the_same_columns_in_every_fit_of_a_fold(monkeypatch, rows, value):
    widths = []

    def record_width(X, **arguments):
        widths.append(X.shape[1])
        return drop_column_subset(X, **arguments)

    monkeypatch.setattr("ensemble_bench.methods.combiners.drop_column_subset", record_width)
    table = make_table("complete").assign(plan=["basic", "full"] * 30)
    table.loc[rows, "plan" if value == "rare" else "x0"] = value
    arguments = {"methods": ["stacking_subspace"], "cv": KFold(4), "sharing": False, "jobs": 0}
    assert not compare(table, y, **arguments).failures
    by_fold = np.reshape(widths, (4, -1))
    assert (by_fold == by_fold[:, :1]).all()
    assert by_fold.max() == 9  # Six numbers, two plans, and the rare value's indicator.


@pytest.mark.parametrize("kind", ["missing values", "integers"])
@pytest.mark.usefixtures("small_ensembles")
def test_scorer_that_calls_a_stack_gets_the_predictions_of_a_named_metric(kind):
    def score_model(model, X, y):
        return -mean_absolute_error(y, model.predict(X))

    data = sparse.csr_matrix((X * 50).astype(np.int64)) if kind == "integers" else make_table(kind)
    methods = ["stacking", "stacking_kfold"]
    result = compare(data, y, methods=methods, metric=["mae", score_model], cv=KFold(5), jobs=0)
    scores = result.scores.pivot(index=["method", "fold"], columns="metric", values="score")
    assert len(scores) == 10
    assert scores.mae.to_numpy() == pytest.approx(-scores.score_model.to_numpy())
    plain_result = compare(data, y, methods=methods, metric="mae", cv=KFold(5), jobs=0)
    assert sorted(plain_result.scores.score) == sorted(scores.mae)
