"""The engine's scores against plain scikit-learn's."""

import warnings

import numpy as np
import pandas as pd
import plain
import pytest
import sklearn
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from mlxtend.classifier import EnsembleVoteClassifier, StackingCVClassifier
from mlxtend.classifier import StackingClassifier as MlxtendStack
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_wine, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from ensemble_bench import compare
from ensemble_bench.cases.matrix import list_methods
from ensemble_bench.comparison import plan_comparison
from ensemble_bench.data.loading import load_bundled_dataset
from ensemble_bench.engine.config import EngineConfig
from ensemble_bench.engine.evaluation import evaluate_cases
from ensemble_bench.engine.runner import Engine
from ensemble_bench.planning import Planner
from ensemble_bench.scoring.metrics import resolve_metrics
from ensemble_bench.splits.folds import make_folds

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
FOREST = RandomForestClassifier(8, random_state=0)
# The labels are noisy, so that a change to the model or to the data changes the score.
X, y = make_classification(200, 8, n_informative=5, flip_y=0.15, random_state=0)
X3, y3 = make_classification(200, 8, n_informative=5, n_classes=3, flip_y=0.15, random_state=0)
FRAME = pd.DataFrame(
    {
        "constant": 1.0,
        "signal": X[:, 0] + 3 * y,
        "noise": X[:, 1],
        "kind": np.where(X[:, 2] > 0, "u", "v"),
    }
)
INCOMPLETE_X = np.where((X > 0.5) & (y[:, None] == 1), np.nan, X)
MEMBERS = [("bayes", GaussianNB()), ("linear", LogisticRegression())]
UNNAMED_MEMBERS = [member for _, member in MEMBERS]
WEIGHTED = LogisticRegression(class_weight={1: 8})
SELECT_BY_NAME = make_column_transformer(
    (OneHotEncoder(), ["kind"]), (StandardScaler(), ["noise", "constant"])
)
TEXT_Y = np.array(["yes", "no"])[y]


def get_scores(result, method="m"):
    assert not result.failures
    return result.scores.query("method == @method").score.tolist()


def score_plainly(model, X, y, **arguments):
    return cross_val_score(model, X, y, error_score="raise", **{"cv": FOLDS, **arguments}).tolist()


@pytest.mark.parametrize("name", ["penguins", "auto_mpg"])
@pytest.mark.usefixtures("small_ensembles")
def test_every_builtin_method_scores_as_in_plain_scikit_learn(name):
    dataset = load_bundled_dataset(name)
    planner = Planner(
        dataset,
        make_folds(dataset, 4),
        resolve_metrics("accuracy" if dataset.classes else "mse"),
    )
    # test_strong_methods.py compares the strong ones.
    methods = {name: name for name in list_methods("matrix", dataset.task)}
    with Engine(EngineConfig()) as engine:
        results = evaluate_cases(engine, plan_comparison(planner, methods))
    assert len(results) >= (22 if dataset.classes else 17)
    for result in results:
        assert result.case.scores == plain.score_spec(result.spec, n_jobs=None), result.case.method
        assert not result.warnings


USER_CASES = {
    "default meta model": (StackingClassifier(MEMBERS), X, y, "roc_auc"),
    "class_weight with text labels": (
        DecisionTreeClassifier(max_depth=1, class_weight={"yes": 30}, random_state=0),
        X,
        TEXT_Y,
        "accuracy",
    ),
    "class_weight in a vote": (
        VotingClassifier([("heavy", WEIGHTED), MEMBERS[0]], voting="soft"),
        X,
        y + 1,
        "neg_log_loss",
    ),
    "class_weight in one-vs-rest": (OneVsRestClassifier(WEIGHTED), X3, y3 + 1, "neg_log_loss"),
    "class_weight in a grid": (
        GridSearchCV(WEIGHTED, {"class_weight": [{-1: 8, 1: 1}]}, cv=2),
        X,
        2 * y - 1,
        "accuracy",
    ),
    "constant label": (DummyClassifier(strategy="constant", constant=1), X3, y3 + 1, "accuracy"),
    "frozen model": (FrozenEstimator(LogisticRegression().fit(X, y + 1)), X, y + 1, "accuracy"),
    "labels as meta features": (
        MlxtendStack(UNNAMED_MEMBERS, LogisticRegression()),
        X3,
        np.array([1, 2, 10])[y3],
        "accuracy",
    ),
    "verbose vote": (EnsembleVoteClassifier(UNNAMED_MEMBERS, verbose=3), X, y, "accuracy"),
    "precomputed kernel": (SVC(kernel="precomputed"), X @ X.T, y, "accuracy"),
    "columns by index": (
        make_pipeline(make_column_transformer(("passthrough", [1])), LogisticRegression()),
        FRAME,
        y,
        "neg_log_loss",
    ),
    "columns by name": (
        make_pipeline(SELECT_BY_NAME, LogisticRegression()),
        FRAME,
        TEXT_Y,
        "neg_log_loss",
    ),
    "raw text": (
        make_pipeline(CountVectorizer(), LogisticRegression()),
        [f"w{i % 7} v{i % 5 * label}" for i, label in enumerate(y)],
        y,
        "neg_log_loss",
    ),
    "images": (
        make_pipeline(FunctionTransformer(np.sum, kw_args={"axis": 2}), GaussianNB()),
        X.reshape(-1, 4, 2),
        y,
        "neg_log_loss",
    ),
    "native missing values": (
        HistGradientBoostingClassifier(max_iter=5),
        INCOMPLETE_X,
        y,
        "neg_log_loss",
    ),
    "native categories": (
        LGBMClassifier(n_estimators=5, min_data_per_group=1, cat_smooth=1, verbose=-1),
        pd.DataFrame({"bin": pd.cut(X[:, 0] + y, 25, labels=False)}, dtype="category"),
        y,
        "neg_log_loss",
    ),
    "sparse counts": (MultinomialNB(), sparse.csr_array(X.clip(0)), y, "neg_log_loss"),
    "sparse zeros as missing": (
        XGBClassifier(n_estimators=5),
        sparse.csr_array(X * (abs(X) > 1)),
        y,
        "neg_log_loss",
    ),
}


@pytest.mark.parametrize("sharing", [True, False])
@pytest.mark.parametrize(("model", "X", "y", "metric"), USER_CASES.values(), ids=USER_CASES)
def test_user_estimator_scores_as_in_cross_val_score(model, X, y, metric, sharing):
    result = compare(X, y, methods={"m": model}, cv=FOLDS, metric=metric, sharing=sharing)
    assert get_scores(result) == score_plainly(model, X, y, scoring=metric)


@pytest.mark.parametrize("name", ["columns by index", "precomputed kernel", "raw text"])
def test_integer_cv_gives_user_estimator_the_same_input(name):
    model, X, y, metric = USER_CASES[name]
    result = compare(X, y, methods={"m": model}, cv=3, metric=metric, copies="ignore")
    assert get_scores(result) == score_plainly(model, X, y, scoring=metric)


@pytest.mark.parametrize(
    ("model", "labels"),
    [(XGBClassifier(n_estimators=5), ["a", "b", "c"]), (GaussianNB(), [0.5, 1, 1.5])],
)
def test_model_that_rejects_the_labels_gets_class_indices(model, labels):
    result = compare(
        X3, np.array(labels)[y3], methods={"m": model}, cv=FOLDS, metric="neg_log_loss"
    )
    assert get_scores(result) == score_plainly(model, X3, y3, scoring="neg_log_loss")


@pytest.mark.parametrize("options", [{"jobs": 0}, {"jobs": 1}, {"jobs": 2}, {"sharing": False}])
def test_ensembles_with_common_members_score_as_in_cross_val_score(options):
    named = [
        ("forest", FOREST),
        ("svc", make_pipeline(StandardScaler(), SVC())),
        ("nb", GaussianNB()),
    ]
    members = [model for _, model in named]
    boosters = [
        ("xgb", XGBClassifier(n_estimators=5, random_state=0)),
        ("lgb", LGBMClassifier(n_estimators=5, random_state=0, verbose=-1)),
    ]
    models = {
        "forest": FOREST,
        "other_seed": RandomForestClassifier(8, random_state=1),
        "vote": VotingClassifier(named, weights=[2, 1, 1]),
        "dropped": VotingClassifier([("forest", FOREST), ("none", "drop")], voting="soft"),
        "stack": StackingClassifier(named, cv=2),
        "mlxtend_vote": EnsembleVoteClassifier(members),
        "mlxtend_stack": StackingCVClassifier(members, LogisticRegression(), random_state=0),
        "boosters": VotingClassifier(boosters, voting="soft"),
    }
    result = compare(X3, y3, methods=models, cv=FOLDS, metric="accuracy", **options)
    for name, model in models.items():
        assert get_scores(result, name) == score_plainly(model, X3, y3), name


@pytest.mark.parametrize("cv", [FOLDS, GroupKFold(3), [(np.arange(70), np.arange(70, 120))]])
def test_explicit_splits_keep_ids_duplicates_and_rare_classes(cv):
    random = np.random.RandomState(0)
    X = np.column_stack([np.arange(60), np.ones(60), random.rand(60)]).astype(np.float32)
    X, y = np.vstack([X, X]), np.tile(random.choice([3, 7], 60), 2)
    X[:, 0], y[:3] = np.arange(120), 9
    groups = {"groups": np.arange(120) % 7} if isinstance(cv, GroupKFold) else {}
    model = KNeighborsClassifier(1)
    result = compare(X, y, methods={"m": model}, cv=cv, metric="accuracy", **groups)
    assert get_scores(result) == score_plainly(model, X, y, cv=cv, **groups)


@pytest.mark.parametrize("name", ["table.csv", "table.libsvm"])
def test_numeric_file_takes_a_splitter_and_a_pipeline_that_selects_columns(working_directory, name):
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv("table.csv", index=False)
    dump_svmlight_file(X, y, "table.libsvm")
    model = make_pipeline(make_column_transformer(("passthrough", [1, 3])), LogisticRegression())
    result = compare(name, target="label", methods={"m": model}, cv=FOLDS, metric="accuracy")
    assert get_scores(result) == score_plainly(model, X, y)


def test_sklearn_config_reaches_workers():
    selector = make_column_transformer(("passthrough", ["signal"]))
    model = make_pipeline(StandardScaler(), selector, GaussianNB())
    numbers = FRAME[["noise", "signal"]]
    with sklearn.config_context(transform_output="pandas"):
        result = compare(numbers, y, methods={"m": model}, cv=FOLDS, metric="accuracy", jobs=1)
        assert get_scores(result) == score_plainly(model, numbers, y)
    assert compare(numbers, y, methods={"m": model}, cv=FOLDS, jobs=1).failures


@pytest.mark.usefixtures("small_ensembles")
def test_sklearn_config_does_not_change_builtin_methods():
    arguments = {"methods": {"m": "blending"}, "sample_weight": y + 1, "jobs": 0}
    with sklearn.config_context(transform_output="pandas", enable_metadata_routing=True):
        result = compare(X, y, **arguments)
    assert get_scores(result) == get_scores(compare(X, y, **arguments))


def test_unseeded_members_do_not_depend_on_sharing_or_other_methods():
    vote = VotingClassifier(
        [("svc", SVC()), ("a", RandomForestClassifier(5)), ("b", RandomForestClassifier(4))]
    )
    runs = [
        compare(X, y, methods=methods | {"m": vote}, metric="accuracy", **options)
        for methods, options in [
            ({}, {"sharing": False}),
            ({"svc": SVC()}, {}),
            ({"svc": SVC()}, {"jobs": 0}),
        ]
    ]
    assert get_scores(runs[0]) == get_scores(runs[1]) == get_scores(runs[2])


def test_in_process_run_preserves_the_global_generator():
    np.random.seed(5)
    compare(
        *load_wine(return_X_y=True), methods={"m": RandomForestClassifier(1)}, jobs=0
    ).fit_model()
    assert np.random.rand() == np.random.RandomState(5).rand()


def score_by_first_column(model, X, y):
    return float((model.predict(X) == y) @ np.asarray(X)[:, 0])


def name_members(members):
    return [(f"member{index}", member) for index, member in enumerate(members)]


SEEDS = st.integers(0, 2)
BASE_ESTIMATORS = st.one_of(
    st.builds(GaussianNB),
    st.builds(
        LogisticRegression,
        C=st.sampled_from([0.01, 1.0]),
        class_weight=st.sampled_from([None, "balanced"]),
    ),
    st.builds(KNeighborsClassifier, st.integers(1, 5)),
    st.builds(DecisionTreeClassifier, max_depth=st.integers(1, 4), random_state=SEEDS),
    st.builds(RandomForestClassifier, st.integers(1, 3), random_state=SEEDS),
)
ESTIMATORS = st.recursive(
    BASE_ESTIMATORS,
    lambda children: st.one_of(
        st.builds(make_pipeline, st.builds(StandardScaler), children),
        st.builds(OneVsRestClassifier, children),
        st.builds(
            BaggingClassifier, children, st.just(2), bootstrap=st.just(False), random_state=SEEDS
        ),
        st.builds(
            VotingClassifier,
            st.lists(children, min_size=1, max_size=2).map(name_members),
            voting=st.just("soft"),
        ),
        st.builds(
            StackingClassifier,
            st.lists(children, min_size=1, max_size=2).map(name_members),
            st.builds(LogisticRegression),
            cv=st.just(2),
        ),
    ),
    max_leaves=3,
)
LABELS = [
    [0, 1],
    [-1, 1],
    [True, False],
    ["b", "a"],
    [5, 2, 10],
    ["10", "9", "x"],
    [2.0, 1.0, 7.0],
    ["a", "B", "c"],
]
SPLITTERS = st.one_of(
    st.builds(KFold, st.integers(2, 3), shuffle=st.just(True), random_state=SEEDS),
    st.builds(StratifiedKFold, st.integers(2, 3)),
    st.builds(ShuffleSplit, st.just(2), test_size=st.just(0.4), random_state=SEEDS),
    st.builds(
        RepeatedStratifiedKFold, n_splits=st.just(2), n_repeats=st.just(2), random_state=SEEDS
    ),
)
SCORERS = [
    "accuracy",
    "f1_macro",
    "neg_log_loss",
    "roc_auc_ovr",
    "matthews_corrcoef",
    score_by_first_column,
]
SCORERS += [make_scorer(fbeta_score, beta=2, average="weighted", pos_label=None)]


@settings(max_examples=30, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(ESTIMATORS, st.sampled_from(LABELS), SPLITTERS, st.sampled_from(SCORERS), st.booleans())
def test_generated_cases_score_as_in_cross_val_score(model, labels, cv, scorer, as_frame):
    data, target = (X[:90], y[:90]) if len(labels) == 2 else (X3[:90], y3[:90])
    data, target = (
        pd.DataFrame(data).add_prefix("x") if as_frame else data,
        np.array(labels)[target],
    )
    with warnings.catch_warnings(action="ignore"):
        expected = score_plainly(model, data, target, cv=cv, scoring=scorer)
    assert (
        get_scores(compare(data, target, methods={"m": model}, cv=cv, metric=scorer, jobs=0))
        == expected
    )
