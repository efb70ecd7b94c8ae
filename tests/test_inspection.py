"""Prediction summaries and permutation importance, against plain scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from ensemble_bench import compare, importance
from ensemble_bench.results.directory import read_run
from ensemble_bench.scoring.folds import FoldPredictions
from ensemble_bench.scoring.scores import GroundTruth
from ensemble_bench.scoring.summaries import summarize_predictions

CV = KFold(2)


@pytest.fixture(autouse=True)
def _raise_budget(monkeypatch):
    """The choice of a model must not depend on the speed of the test machine."""
    monkeypatch.setattr(importance, "MIN_BUDGET_SECONDS", 100)


def make_regression_data(row_count=200, column_count=3):
    random = np.random.default_rng(0)
    X = random.normal(size=(row_count, column_count))
    return X, X[:, 0] + 3 * X[:, 1] + random.normal(size=row_count)


def get_info(result):
    [info] = result.run.datasets.values()
    return info


def summarize(y, class_count, responses, weights=None):
    truth = GroundTruth(y, np.arange(class_count), 1, weights)
    return summarize_predictions([FoldPredictions(truth, responses)])


def test_confusion_and_calibration_match_scikit_learn():
    X, target = make_regression_data()
    y, model = np.where(target > 2, "high", "low"), LogisticRegression()
    result = compare(X, y, methods={"dummy": "dummy", "model": model}, cv=CV, jobs=0)
    unsummarized, summary = (case.prediction_summary for case in result.run.cases)
    assert unsummarized is None
    expected = confusion_matrix(y, cross_val_predict(model, X, y, cv=CV))
    assert summary.confusion.counts == expected.tolist()
    probabilities = cross_val_predict(model, X, y, cv=CV, method="predict_proba")[:, 0]
    curve = calibration_curve(y == "high", probabilities, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([summary.calibration.observed, summary.calibration.predicted], curve)
    assert get_info(result).rarest_class_share == pytest.approx(np.mean(y == "high"))


def test_many_weighted_classes_keep_the_most_frequent():
    random = np.random.default_rng(0)
    y, weights = np.repeat(np.arange(40), np.arange(40) + 1), np.resize([0, 2.0], 820)
    weights[y >= 25] = 3
    probabilities = random.dirichlet(np.ones(40), len(y))
    predicted = probabilities.argmax(axis=1)
    summary = summarize(y, 40, {"predict": predicted, "predict_proba": probabilities}, weights)
    rows = confusion_matrix(y, predicted, sample_weight=weights)[25:]
    assert summary.confusion.classes == list(range(25, 40))
    assert summary.confusion.counts == np.c_[rows[:, 25:], rows[:, :25].sum(axis=1)].tolist()
    kept = weights > 0
    top = probabilities.max(axis=1) >= np.percentile(probabilities[kept].max(axis=1), 90)
    expected = np.average((y == predicted)[top], weights=weights[top])
    assert summary.calibration.observed[-1] == pytest.approx(expected)


def test_residuals_are_percentiles_by_decile_of_the_prediction():
    X, y = make_regression_data(1000)
    residuals = summarize(y, 0, {"predict": X[:, 1]}).residuals
    groups = pd.Series(y - X[:, 1]).groupby(pd.qcut(X[:, 1], 10))
    expected = [np.percentile(g, [5, 25, 50, 75, 95], method="inverted_cdf") for _, g in groups]
    np.testing.assert_allclose(residuals.percentiles, expected)


def test_importance_matches_scikit_learn_and_resumes(tmp_path, monkeypatch):
    X, y = make_regression_data(2000)
    options = {"methods": {"ols": LinearRegression()}, "cv": CV, "metric": "rmse", "jobs": 0}
    actual = get_info(compare(X, y, **options, out=tmp_path)).importance
    model, scoring = LinearRegression().fit(X[:1000], y[:1000]), "neg_root_mean_squared_error"
    expected = permutation_importance(model, X[1000:], y[1000:], scoring=scoring, random_state=0)
    assert [column.mean for column in actual.columns] == pytest.approx(
        expected.importances_mean[[1, 0, 2]], rel=0.1, abs=0.01
    )
    assert [c.name for c in actual.columns] == [
        read_run(tmp_path).datasets.popitem()[1].columns[index].name for index in (1, 0, 2)
    ]
    monkeypatch.setattr(importance, "_shuffle_columns", None)
    assert get_info(compare(X, y, **options, out=tmp_path)).importance == actual


@pytest.mark.parametrize("prepares_columns", [False, True])
def test_importance_is_by_original_column(prepares_columns):
    X, y = make_regression_data()
    plans = np.select([X[:, 1] < -0.5, X[:, 1] < 0.5], ["a", "b"], "c")
    table = pd.DataFrame({"plan": plans, "noise": X[:, 2]})
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200) * 37 % 200, "D")
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]))
    model = make_pipeline(encoder, LinearRegression()) if prepares_columns else "linear"
    info = get_info(compare(table, y, methods={"model": model}, cv=2, jobs=0))
    first, *others = info.importance.columns
    assert (first.name, {column.name for column in others}) == ("plan", {"noise", "day"})
    assert first.low > 10 * max(column.high for column in others)
    assert (info.has_categories, info.has_missing) == (True, False)


@pytest.mark.usefixtures("small_ensembles")
def test_ensemble_selection_alone_gets_the_importances_of_its_top_member(tmp_path):
    result = compare(*make_regression_data(), methods=["ensemble_selection"], jobs=0, out=tmp_path)
    actual, weights = get_info(result).importance, result.run.cases[0].weights
    assert weights[actual.method] == max(weights.values())
    assert [column.name for column in actual.columns] == ["x1", "x0", "x2"]
    report = (tmp_path / "report.md").read_text()
    assert "member with the largest weight" in report
    assert "the other folds serve as the inner folds" in report


def test_costly_method_is_replaced_and_rows_are_sampled(monkeypatch):
    costs = {"linear": 1e9, "tree": 0}
    monkeypatch.setattr(importance, "_estimate_seconds", lambda r, *_: costs[r.case.method])
    monkeypatch.setattr(importance, "MAX_TRAINING_ROWS", 50)
    monkeypatch.setattr(importance, "MAX_TEST_ROWS", 30)
    methods = {"linear": "linear", "tree": DecisionTreeRegressor(random_state=0)}
    result = compare(*make_regression_data(), methods=methods, cv=CV, jobs=0)
    actual = get_info(result).importance
    assert result.best_method == "linear"
    assert (actual.method, actual.training_rows, actual.test_rows) == ("tree", 50, 30)


def test_wide_table_is_skipped_with_a_reason(monkeypatch):
    monkeypatch.setattr(importance, "MIN_BUDGET_SECONDS", 0.5)
    result = compare(*make_regression_data(50, 200), methods=["linear"], cv=CV, jobs=0)
    assert "shuffling 200 columns would exceed the budget" in get_info(result).importance.reason


def test_report_follows_the_best_method_of_another_metric(run_cli):
    X, _ = make_regression_data()
    models = {"tree": DecisionTreeClassifier(max_depth=1), "logistic": LogisticRegression(C=1e-4)}
    y = (X[:, 0] + X[:, 1] > 1).astype(int)
    result = compare(X, y, methods=models, cv=CV, metric="accuracy", jobs=0, out="saved")
    assert [bool(c.prediction_summary) for c in result.rescore("roc_auc").run.cases] == [0, 1]

    assert run_cli("report", "saved", "--metric", "roc_auc").status == 0
    text = Path("saved/report.md").read_text("utf-8")
    assert "Where is logistic wrong?" in text
    assert "importance for tree (not logistic, which ranks first), by accuracy" in text

    Path("saved/predictions.parquet").unlink()
    assert run_cli("report", "saved").status == 0
    assert "Where is tree wrong?" in Path("saved/report.md").read_text("utf-8")
    assert len(list(Path("saved/figures").glob("c*.png"))) == 3
