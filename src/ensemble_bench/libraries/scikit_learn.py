"""scikit-learn: the traits of its estimators, and their private attributes."""

from collections.abc import Callable
from typing import NamedTuple

from ensemble_bench.libraries.traits import Trait, expand_names

TRAITS = {
    Trait.DETERMINISTIC: [
        *expand_names("KNeighbors"),
        *("BernoulliNB", "GaussianNB", "LinearDiscriminantAnalysis", "MultinomialNB"),
        *("ElasticNet", "Lasso", "LinearRegression", "LogisticRegression", "Ridge", "SVC"),
    ],
    Trait.SEEDED: [
        *expand_names("AdaBoost", "Bagging", "DecisionTree", "ExtraTrees", "RandomForest"),
        *expand_names("GradientBoosting", "HistGradientBoosting", "MLP"),
        *("LinearSVC", "LinearSVR"),
    ],
    Trait.INSTANT: [*expand_names("KNeighbors"), "GaussianNB", "Ridge"],
    Trait.PREDICTS_EVERY_ROW: [*expand_names("Stacking"), "TargetEncoder"],
    Trait.FORWARDS_ROWS: [
        *expand_names("Voting"),
        *("ColumnTransformer", "FeatureUnion", "OneVsRestClassifier", "Pipeline"),
        *("AdaBoostClassifier", "FixedThresholdClassifier", "OutputCodeClassifier"),
        *("RFE", "SelectFromModel", "TransformedTargetRegressor"),
    ],
    Trait.SPLITS_ROWS: [
        *expand_names("Stacking"),
        *("CalibratedClassifierCV", "GridSearchCV", "RandomizedSearchCV"),
        *("RFECV", "SequentialFeatureSelector", "TunedThresholdClassifierCV"),
    ],
    Trait.PREDICTS_CONSTANT: expand_names("Dummy"),
    Trait.FROZEN: ["FrozenEstimator"],
    Trait.FORWARDS_WEIGHTS: ["GridSearchCV", "RandomizedSearchCV", "TransformedTargetRegressor"],
    Trait.ENCODES_LABELS: [
        *expand_names("Bagging", "OneVsOne", "OneVsRest", "OutputCode", "Stacking", "Voting"),
        "FrozenEstimator",
    ],
    Trait.PREDICTS_ARGMAX: [
        *("BaggingClassifier", "DecisionTreeClassifier", "ExtraTreesClassifier"),
        *("HistGradientBoostingClassifier", "KNeighborsClassifier", "RandomForestClassifier"),
        *("GaussianNB", "GradientBoostingClassifier", "LogisticRegression"),
        "VotingClassifier",  # Only a soft vote has probabilities.
    ],
    Trait.COUNTS_VOTES: ["KNeighborsClassifier", "RandomForestClassifier"],
    Trait.PREPARES_COLUMNS: [
        *("ColumnTransformer", "FunctionTransformer"),
        *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"),
        *("CountVectorizer", "HashingVectorizer", "TfidfVectorizer"),
        *("DictVectorizer", "FeatureHasher"),
    ],
}
MEMBER_PARAMETERS = dict.fromkeys(expand_names("Stacking", "Voting"), "estimators") | {
    "Pipeline": "steps"
}
MIN_LEAF_PARAMETERS = ["min_samples_leaf"]
UNSAFE_PARAMETERS = ["memory"]  # A fit would unpickle the files in that directory.
SCORER_TYPE = "sklearn.metrics._scorer._Scorer"
# Beyond the public estimators: the parts of fitted models, splitters, kernels and score functions.
ALLOWED_MODULES = [
    "sklearn.feature_selection._mutual_info",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.gaussian_process.kernels",
    "sklearn.metrics._classification",
    "sklearn.metrics._ranking",
    "sklearn.metrics._regression",
    "sklearn.model_selection._split",
]
ALLOWED_TYPES = [
    *("collections.OrderedDict", "numpy.dtype", "types.SimpleNamespace"),
    *("builtins.object", "sklearn.metrics._scorer.make_scorer", "numpy.mean", "numpy.median"),
    *("sklearn.calibration._CalibratedClassifier", "sklearn.calibration._SigmoidCalibration"),
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.impute._iterative._ImputerTriplet",
    *(
        f"sklearn.metrics._dist_metrics.{name}Distance64"
        for name in ("Euclidean", "Manhattan", "Minkowski", "Chebyshev")
    ),
    *("sklearn.metrics._scorer._PassthroughScorer", SCORER_TYPE),
    *("sklearn.neighbors._ball_tree.BallTree", "sklearn.neighbors._kd_tree.KDTree"),
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    *("sklearn.tree._tree.Tree", "sklearn.utils._bunch.Bunch"),
]


def get_transform_output(estimator: object) -> str:
    """Return the `transform` argument of an earlier call to `set_output`, or ""."""
    return getattr(estimator, "__dict__", {}).get("_sklearn_output_config", {}).get("transform", "")


def has_metadata_request(estimator: object) -> bool:
    """Return whether `set_fit_request` or a similar method was called."""
    return "_metadata_request" in getattr(estimator, "__dict__", {})


class ScorerParts(NamedTuple):
    function: Callable[..., float]
    arguments: dict[str, object]
    response_methods: tuple[str, ...]
    is_negated: bool


def unpack_scorer(scorer: object) -> ScorerParts | None:
    """Return the arguments of the `make_scorer` call that built `scorer`, or None."""
    if f"{type(scorer).__module__}.{type(scorer).__name__}" != SCORER_TYPE:
        return None
    state = vars(scorer)
    methods = state["_response_method"]
    methods = (methods,) if isinstance(methods, str) else tuple(methods)
    return ScorerParts(state["_score_func"], state["_kwargs"], methods, state["_sign"] < 0)
