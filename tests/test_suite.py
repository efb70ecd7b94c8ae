"""The published cases and the matrix, run for real."""

import re
import shutil
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import sabotage
from inline_runs import LATEST, disable_report, run_command, run_pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.svm import SVC

from ensemble_bench.cases.bands import compute_band
from ensemble_bench.cases.bands_file import BandsFile, get_bands_path
from ensemble_bench.cases.claims import PublishedNumber, assert_claims, check_seed_band
from ensemble_bench.cases.matrix import find_cells
from ensemble_bench.cases.trial import SearchTrial, iter_published_trials
from ensemble_bench.estimators.introspection import iter_estimators, limit_threads
from ensemble_bench.locations import BENCHMARKS, DATASETS
from ensemble_bench.results.directory import read_run

REPOSITORY = Path(__file__).parents[1]
SKIP_CASES = """
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        if not any(name in item.name for name in ("stumps", "grid", "search", "classification")):
            item.add_marker(pytest.mark.skip("skipped by the test"))
"""
RECORD_AND_RUN = """
from ensemble_bench.cli import main

assert main(["bands", "-k", "flowers-lda", "--seeds", "3", "--jobs", "0"]) == 0
assert main(["run", "--suite", "matrix", "-k", "lda", "--jobs", "0"]) == 0
"""


def test_a_broken_method_of_each_family_falls_outside_its_band(working_directory):
    # pytest cannot rewrite the assertions of a plugin that is already imported.
    options = ["-p", "sabotage", "-W", "ignore::pytest.PytestAssertRewriteWarning", "--jobs", 0]
    status, _ = run_command("run", "--suite", "published", *options)
    assert status == 1
    cases = read_run(LATEST).cases
    assert len(cases) == len(sabotage.FAULTS) + 1
    for case in cases:
        assert case.verdict == "failed", case.id
        assert "outside the band" in case.reason, case.id
    assert "fail" in (LATEST / "report.md").read_text().split("\n## ")[1].splitlines()[0].lower()


def test_scores_do_not_depend_on_jobs_or_order(working_directory, monkeypatch):
    disable_report(monkeypatch)
    (working_directory / "reverse_order.py").write_text(
        "def pytest_collection_modifyitems(items): items.reverse()"
    )
    keyword = "test_scores or test_wine or test_three_classes or [wine-voting or [wine-random"
    assert run_command("run", "-k", keyword, "--jobs", 0, "--out", "one")[0] == 0
    options = ["-p", "reverse_order", "--ensemble-jobs=2", "--ensemble-out=two"]
    status, output = run_pytest(BENCHMARKS, "-k", keyword, *options)
    assert status == 0
    assert "warning" not in output.lower()
    one, two = (read_run(Path(name)).cases for name in ("one", "two"))
    assert len(one) == 15
    assert [(c.id, c.scores, c.claims) for c in one] == [(c.id, c.scores, c.claims) for c in two]


def test_wheel_contains_the_suite_and_runs_it_from_any_directory(
    run_python, working_directory, monkeypatch
):
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "-t",
        "wheel",
        "-d",
        working_directory / "dist",
    ]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    with zipfile.ZipFile(next((working_directory / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(working_directory / "site")
    assert {p.name.partition("-")[0] for p in (working_directory / "site").iterdir()} == {
        "ensemble_bench"
    }
    monkeypatch.setenv("PYTHONPATH", str(working_directory / "site"))
    (working_directory / "conftest.py").write_text(
        "raise SystemExit('the working directory was collected')"
    )
    status, output = run_python(
        "ensemble_bench", "run", "-k", "test_stumps or [iris-tree]", "-rp", "--jobs", 0
    )
    assert status == 0
    assert "site/ensemble_bench/benchmarks" in output
    assert [case.id for case in read_run(LATEST).cases] == [
        "published/test_gbdt.py::test_stumps[friedman1]",
        "test_matrix.py::test_cell[iris-tree]",
    ]


def test_a_new_method_or_dataset_takes_one_file(run_python, working_directory, monkeypatch):
    package = working_directory / "site" / "ensemble_bench"
    shutil.copytree(REPOSITORY / "src" / "ensemble_bench", package)
    shutil.copytree(BENCHMARKS, package / "benchmarks")
    (package / "datasets").mkdir()
    shutil.copy(DATASETS / "iris.toml", package / "datasets" / "flowers.toml")
    example = (REPOSITORY / "docs" / "extending.md").read_text().split("```python\n")[1]
    (package / "methods" / "discriminant.py").write_text(example.partition("```")[0])
    monkeypatch.setenv("PYTHONPATH", str(working_directory / "site"))
    (working_directory / "record_and_run.py").write_text(RECORD_AND_RUN)
    assert run_python("record_and_run").status == 0
    assert [(case.dataset, case.method) for case in read_run(LATEST).cases] == [("flowers", "lda")]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["list"],
        ["diff", *[Path(__file__).parent / "stored/format_1/all_fields.json"] * 2],
    ],
)
def test_quick_commands_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "ensemble_bench", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "ensemble_bench.cli" in imported
    assert not imported & {"numpy", "sklearn", "pandas", "matplotlib", "pytest"}


def test_failure_message_names_the_claim_both_values_and_the_band():
    number = PublishedNumber("0.902")
    claims = [number.check_value("vote", 0.9), number.check_value("edge", 0.9025)]
    expected = r"^vote: observed 0.9, outside the band 0.9015 to 0.9025 \(printed digits\); "
    with pytest.raises(AssertionError, match=expected + "published: 0.902$"):
        assert_claims(claims)
    assert [claim.verdict for claim in claims] == ["failed", "reproduced"]


def test_band_must_contain_the_published_number_and_never_contains_nan():
    assert PublishedNumber("0.9", seed_band=(0.84, 0.86)).check_value("", 0.85).verdict == "failed"
    assert check_seed_band("", float("nan"), (0.84, 0.86)).verdict == "failed"


@pytest.mark.parametrize(
    ("center", "dummy_center", "higher_is_better"),
    [(0.7, 0.5, True), (0.7, 0.9, False), (-0.7, -0.9, True), (-0.7, -0.5, False), (7, 6.8, True)],
    ids=["accuracy", "loss", "negated_loss", "negative_loss", "unbounded_score"],
)
def test_band_contains_its_seeds_and_excludes_the_dummy(center, dummy_center, higher_is_better):
    random = np.random.RandomState(0)
    for spread in [0, 0.01, 0.19] * 7:
        means = center + random.uniform(-spread, spread, 5)
        dummy_means = dummy_center + random.uniform(-0.005, 0.005, 5)
        low, high = compute_band(means.tolist(), dummy_means.tolist(), higher_is_better)
        assert low <= means.min() <= means.max() <= high
        assert high - low >= 0.0099
        assert not any(low <= score <= high for score in dummy_means)


def test_band_of_a_negated_loss_mirrors_the_band_of_the_loss():
    assert compute_band([300, 300], [900], higher_is_better=False) == (294, 306)
    assert compute_band([-300, -300], [-900], higher_is_better=True) == (-306, -294)


def test_published_numbers_are_counted_if_their_library_cannot_be_imported(run_python, monkeypatch):
    for library in ("lightgbm", "mlxtend", "xgboost"):
        Path(f"{library}.py").write_text(f"raise ImportError('{library} is broken')")
    Path("skip_cases.py").write_text(SKIP_CASES)
    options = ["--suite", "published", "-p", "skip_cases", "--jobs", 0, "--tb=no"]
    status, output = run_python("ensemble_bench", "run", *options)
    assert status == 1
    assert "1 of 76 published numbers reproduce" in output
    cases = {case.id.removeprefix("published/"): case for case in read_run(LATEST).cases}
    for case_id, reason in {
        "test_stacking.py::test_grid[eight_rows]": "mlxtend is broken",
        "test_xgboost.py::test_classification[iris]": "xgboost is broken",
        "test_lightgbm.py::test_search[five_stages]": "lightgbm is broken",
        "test_voting.py::test_knn_vote[hard]": "skipped by the test",
    }.items():
        assert case_id in output.partition("could not run:")[2]
        assert reason in cases[case_id].reason
        assert {(c.observed, c.verdict) for c in cases[case_id].claims} == {(None, "failed")}


@pytest.mark.parametrize(
    ("module", "status"), [("sklearn.tree._classes", 0), ("ensemble_bench.estimators.blending", 1)]
)
def test_suite_fails_only_on_a_warning_from_this_project(
    working_directory, monkeypatch, module, status
):
    original_fit = GradientBoostingRegressor.fit

    def fit(self, X, y):
        warnings.warn_explicit("an old call", DeprecationWarning, "file.py", 1, module)
        return original_fit(self, X, y)

    monkeypatch.setattr(GradientBoostingRegressor, "fit", fit)
    actual_status, output = run_command("run", "--suite", "published", "-k", "stumps", "--jobs", 0)
    assert actual_status == status
    assert "DeprecationWarning: an old call" in output


def find_deprecated_parameters(estimator, X, y):
    """Return the parameters of `estimator` that a deprecation warning from `fit` quotes."""
    limit_threads(estimator := clone(estimator))
    for part in iter_estimators(estimator):
        for name, value in part.get_params(deep=False).items():
            if name in ("n_estimators", "max_iter", "rounds") and value:
                part.set_params(**{name: 2})
    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(X, y)
    messages = " ".join(
        str(warning.message)
        for warning in caught
        if issubclass(warning.category, DeprecationWarning | FutureWarning)
    )
    parameters = {name.rpartition("__")[2] for name in estimator.get_params()}
    return parameters.intersection(re.findall(r"[`'\"](\w+)[`'\"=]", messages))


def test_no_model_uses_a_deprecated_parameter():
    """scikit-learn attributes these warnings to its own modules, so no filter rejects them."""
    assert find_deprecated_parameters(SVC(probability=True), *load_iris(return_X_y=True))
    plans = [cell for cell in find_cells(DATASETS).values() if cell.dataset in ("iris", "boston")]
    for plan in [*plans, *iter_published_trials()]:
        if not isinstance(plan, SearchTrial):
            spec = plan()
            rows = slice(None, None, max(len(spec.dataset.y) // 100, 1))
            X, y = spec.dataset.X[rows], spec.dataset.y[rows]
            assert not find_deprecated_parameters(spec.pipeline.estimator, X, y), spec.method


def test_the_committed_bands_cover_the_matrix_and_exclude_dummy():
    bands = {key[:2]: band for key, band in BandsFile(get_bands_path(DATASETS)).bands.items()}
    assert bands.keys() == {(cell.dataset, cell.method) for cell in find_cells(DATASETS).values()}
    for (dataset, method), (low, high) in bands.items():
        dummy = np.mean(bands[dataset, "dummy"])
        if (
            method != "dummy"
            and (dataset, method) != ("diabetes", "tree")
            and dataset != "linear_set"
        ):
            assert not low <= dummy <= high, (dataset, method)
