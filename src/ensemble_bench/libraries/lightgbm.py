"""LightGBM: importing it, the traits of its estimators, its model format and its private API."""

import ctypes
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

lazy from lightgbm import Booster, Dataset, LGBMModel

from ensemble_bench.libraries.native import import_with_openmp
from ensemble_bench.libraries.traits import Trait, expand_names

TRAITS = {Trait.SEEDED: expand_names("LGBM"), Trait.PREDICTS_ARGMAX: ["LGBMClassifier"]}
# They make a fit connect to other hosts.
UNSAFE_PARAMETERS = [
    *("machines", "workers", "nodes", "mlist"),
    *(f"machine_list{end}" for end in ("", "_file", "_filename")),
]
# The aliases take precedence over the last name, which is the constructor's.
MIN_LEAF_PARAMETERS = [
    *("min_data_in_leaf", "min_data_per_leaf", "min_data", "min_samples_leaf"),
    "min_child_samples",
]
STORED_CLASSES = ["lightgbm.Booster"]
ALLOWED_TYPES = expand_names("lightgbm.sklearn.LGBM")
# `deterministic` is not sufficient: LightGBM also selects its histogram layout by timing both.
DETERMINISTIC_PARAMS = frozendict(deterministic=True, force_col_wise=True, verbose=-1)
# A search sets these itself.
RESERVED_PARAMETERS = ("metric", "num_threads", "early_stopping_round", "num_class")
_BOOSTING_NAMES = ("boosting", "boosting_type", "boost")
_OBJECTIVES = {0: ("regression", "rmse"), 2: ("binary", "binary_logloss")}  # By class count.
_METRICS = {"roc_auc_score": "auc", "mean_absolute_error": "l1"}


def import_lightgbm() -> ModuleType:
    return import_with_openmp("lightgbm")


def get_parameter_aliases() -> dict[str, list[str]]:
    """Return every spelling of each parameter, by its main name, which takes precedence."""
    return import_lightgbm().basic._ConfigAliases._get_all_param_aliases()


def uses_dart(params: Mapping[str, object]) -> bool:
    """DART reweights its earlier trees, so LightGBM does not stop it early."""
    return any(str(params.get(name)).lower() == "dart" for name in _BOOSTING_NAMES)


def can_boost_stepwise(estimator: LGBMModel) -> bool:
    """Return whether `StepwiseBooster` gives the models that `estimator.fit` would."""
    params = estimator.get_params()
    has_objective = params["objective"] is not None and (
        hasattr(estimator, "predict_proba") or callable(params["objective"])
    )
    return not (uses_dart(params) or has_objective or params["class_weight"])


class StepwiseBooster:
    """`train` and `test` hold features, target and weights. `metric` is scikit-learn's name."""

    def __init__(
        self, estimator: LGBMModel, train: Any, test: Any, class_count: int, metric: str
    ) -> None:
        objective, loss = _OBJECTIVES.get(class_count, ("multiclass", "multi_logloss"))
        params = {k: v for k, v in estimator.get_params().items() if v is not None}
        del params["importance_type"], params["n_estimators"]
        params = {"objective": objective} | params | {"metric": [loss, _METRICS.get(metric, loss)]}
        params |= {"num_class": class_count} if class_count > 2 else {}
        data = import_lightgbm().Dataset(*train[:2], weight=train[2], params=params)
        self._booster = Booster(params, data)
        self._booster.add_valid(data.create_valid(*test[:2], test[2], params=params), "test")
        self._X_test, self._rounds = test[0], 0
        self._iterations: dict[int, int] = {}  # A round that finds no split adds no iteration.

    def add_rounds(self, count: int) -> list[float]:
        for _ in range(count):
            self._booster.update()
        self._rounds += count
        self._iterations[self._rounds] = self._booster.current_iteration()
        return [-each[2] if each[3] else each[2] for each in self._booster.eval_valid()]

    def predict(self, rounds: int) -> Any:
        iterations = self._iterations[rounds]
        return self._booster.predict(self._X_test, num_iteration=iterations, num_threads=1)


def make_score_reader(booster: Booster) -> Callable[[], float]:
    """Return a faster `booster.eval_valid()[0][2]`, whose wrapper costs 8% of a small round."""
    basic, scores = import_lightgbm().basic, (ctypes.c_double * len(booster.eval_valid()))()
    arguments = booster._handle, 1, ctypes.pointer(ctypes.c_int()), scores

    def read_score() -> float:
        basic._safe_call(basic._LIB.LGBM_BoosterGetEval(*arguments))
        return scores[0]

    return read_score


def dump_bins(dataset: Dataset) -> bytes:
    """Return the bin index of every cell of a constructed `dataset`, as text."""
    with tempfile.TemporaryDirectory() as directory:
        dataset._dump_text(path := Path(directory, "bins.txt"))
        return path.read_bytes()


def export_model(booster: Booster) -> dict[str, object]:
    """Return the model in LightGBM's stable text format, up to its best iteration."""
    return {"model": booster.model_to_string().encode()}


def import_model(class_name: str, state: dict[str, Any]) -> Booster:
    return getattr(import_lightgbm(), class_name)(model_str=state["model"].decode())
