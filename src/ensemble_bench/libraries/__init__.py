"""Knowledge of third-party estimators, with one module per library."""

from collections import defaultdict
from numbers import Integral
from types import ModuleType

from ensemble_bench.libraries import builtin, lightgbm, mlxtend, scikit_learn, xgboost
from ensemble_bench.libraries.traits import Trait

_LIBRARIES = {
    "ensemble_bench": builtin,
    "lightgbm": lightgbm,
    "mlxtend": mlxtend,
    "sklearn": scikit_learn,
    "xgboost": xgboost,
}
_TRAITS: dict[str, Trait] = defaultdict(lambda: Trait.NONE)
_MEMBER_PARAMETERS: dict[str, str] = {}
for _package, _module in _LIBRARIES.items():
    for _trait, _names in _module.TRAITS.items():
        for _name in _names:
            _TRAITS[f"{_package}.{_name}"] |= _trait
    for _name, _parameter in getattr(_module, "MEMBER_PARAMETERS", {}).items():
        _MEMBER_PARAMETERS[f"{_package}.{_name}"] = _parameter

# With one of these, a stack's meta model also reads the features.
PASSTHROUGH_PARAMETERS = ("passthrough", "use_features_in_secondary")
META_MODEL_PARAMETERS = ("final_estimator", "meta_classifier", "meta_regressor")


def get_class_name(estimator: object) -> str:
    """Return a name such as ``sklearn.Pipeline``. A subclass has its own name, and no traits."""
    return f"{type(estimator).__module__.partition('.')[0]}.{type(estimator).__name__}"


def has_trait(estimator: object, trait: Trait) -> bool:
    return bool(_TRAITS.get(get_class_name(estimator), Trait.NONE) & trait)


def get_member_parameter(estimator: object) -> str | None:
    """Return the parameter that holds members which `estimator` only clones, fits and queries."""
    return _MEMBER_PARAMETERS.get(get_class_name(estimator))


def get_min_leaf_parameter(estimator: object) -> tuple[str, int] | None:
    """Return the name and value of a library estimator's minimum row count for a leaf."""
    library = _LIBRARIES.get(get_class_name(estimator).partition(".")[0])
    for name in getattr(library, "MIN_LEAF_PARAMETERS", ()):
        if isinstance(value := getattr(estimator, name, None), Integral):
            return name, int(value)
    return None


def is_from_package(estimator: object, *packages: str) -> bool:
    """Return whether the class of `estimator`, or a base class, is defined in `packages`."""
    return any(base.__module__.partition(".")[0] in packages for base in type(estimator).__mro__)


def get_booster_library(estimator: object) -> ModuleType:
    """Return the module for an estimator of LightGBM or XGBoost."""
    return lightgbm if is_from_package(estimator, "lightgbm") else xgboost


def list_library_values(constant: str) -> list[str]:
    """Concatenate the list named `constant` from each library's module that defines it."""
    return [value for module in _LIBRARIES.values() for value in getattr(module, constant, ())]
