"""Fit each distinct member once: an adapter that caches fits inside libraries' own ensembles."""

import hashlib
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import NamedTuple, Self, cast
from warnings import WarningMessage

import msgspec
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags

from ensemble_bench.data.dataset import Array, Matrix
from ensemble_bench.engine.clocks import Seconds, time_call
from ensemble_bench.engine.measurements import CapturedWarning, convert_warnings
from ensemble_bench.estimators.config import contains_kind, make_config
from ensemble_bench.estimators.introspection import iter_estimators, list_members, replace_members
from ensemble_bench.estimators.responses import RESPONSE_METHODS
from ensemble_bench.libraries import has_trait
from ensemble_bench.libraries.traits import Trait

# Ensembles read these from fitted members. Storing them makes the fit itself unnecessary.
STORED_ATTRIBUTES = ("classes_", "n_features_in_", "feature_names_in_")


def compute_sharing_key(estimator: BaseEstimator) -> str | None:
    """Return a hash of the estimator's configuration, or None if its fits must not be shared."""
    for part in iter_estimators(estimator):
        is_seeded = isinstance(getattr(part, "random_state", None), Integral)
        if not has_trait(part, Trait.DETERMINISTIC | (Trait.SEEDED if is_seeded else Trait.NONE)):
            return None
    config = make_config(estimator)
    # A function or a random generator has state that the configuration does not capture.
    if contains_kind(config, "hash", "reference", "random_state"):
        return None
    return hashlib.sha256(msgspec.json.encode(config)).hexdigest()[:32]


class Leaf(NamedTuple):
    """An estimator that does its own fitting, and the ensembles and pipelines around it."""

    estimator: BaseEstimator
    ancestors: tuple[BaseEstimator, ...]
    sharing_key: str | None


def iter_leaves(
    estimator: BaseEstimator, ancestors: tuple[BaseEstimator, ...] = ()
) -> Iterator[Leaf]:
    if not (members := list_members(estimator)):
        yield Leaf(estimator, ancestors, compute_sharing_key(estimator))
    for member in members:
        yield from iter_leaves(member, (*ancestors, estimator))


class CacheEntry(msgspec.Struct, frozen=True):
    values: dict[str, np.ndarray]
    cost: Seconds
    warnings: tuple[CapturedWarning, ...]
    resumed: bool = False  # It comes from the store.


class FitCache:
    """The fits and responses that the jobs of one batch have computed, with their costs."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.entries: dict[str, CacheEntry] = {}
        self.fitted_estimators: dict[str, BaseEstimator] = {}
        self.warnings: list[WarningMessage | CapturedWarning] = []  # Of the running job.
        self.resumed = False  # The running job has used an entry from the store.
        self.reused_cpu = 0.0  # CPU seconds charged for work that was not repeated.
        self._clock_offset = Seconds()
        self._batch_values: dict[object, tuple[object, Seconds]] = {}

    def read_clock(self) -> Seconds:
        """Return a clock that runs as if nothing were shared: reuse costs what the work did."""
        return Seconds.read_clock().add(self._clock_offset)

    def get_or_compute(
        self,
        get_key: Callable[[], str | None],
        compute: Callable[[], dict[str, Array]],
        prepare: Callable[[], object] = tuple,
    ) -> tuple[str | None, dict[str, Array]]:
        """Return the key, or None if uncached, and the values. Only `compute` is charged."""
        entry_time = Seconds.read_clock()
        key = get_key()
        if key is not None and (entry := self.entries.get(key)):
            self.warnings.extend(entry.warnings)
            self.reused_cpu += entry.cost.cpu
            self.resumed |= entry.resumed
        else:
            prepare()
            random_state, warning_count = _get_random_state(), len(self.warnings)
            values, cost = time_call(compute)
            entry = CacheEntry(values, cost, convert_warnings(self.warnings[warning_count:]))
            # Skipping a fit that draws from the global generator would change later fits.
            key = key if _get_random_state() == random_state else None
            if key is not None:
                self.entries[key] = entry
        overhead = Seconds.read_clock().subtract(entry_time)
        self._clock_offset = self._clock_offset.add(entry.cost).subtract(overhead)
        return key, entry.values

    def get_batch_value[T](self, key: object, compute: Callable[[], T]) -> tuple[T, Seconds]:
        """Return the result and the duration of the batch's first call with `key`."""
        if key not in self._batch_values:
            self._batch_values[key] = time_call(compute)
        return cast("tuple[T, Seconds]", self._batch_values[key])

    def get_charged_value[T](self, key: object, compute: Callable[[], T]) -> T:
        """Like `get_batch_value`, but the duration of a reused value advances `read_clock`."""
        is_reused = key in self._batch_values
        value, cost = self.get_batch_value(key, compute)
        if is_reused:
            self.reused_cpu += cost.cpu
            self._clock_offset = self._clock_offset.add(cost)
        return value

    def wrap(self, estimator: BaseEstimator, namespace: str = "") -> BaseEstimator:
        """Put a `CachedEstimator` around each shareable part of unfitted `estimator`, in place."""
        if not self.enabled:
            return estimator
        if key := compute_sharing_key(estimator):
            return CachedEstimator(estimator, namespace + key, self)
        if not getattr(estimator, "verbose", False):  # mlxtend would set its members' verbosity.
            replace_members(estimator, lambda member: self.wrap(member, namespace))
        return estimator


class CachedEstimator(BaseEstimator):
    """A proxy for `template` that fits it only when the cache lacks a requested value."""

    def __init__(self, template: BaseEstimator, prefix: str, cache: FitCache) -> None:
        self.template = template
        self.prefix = prefix
        self.cache = cache

    def fit(self, X: Matrix, y: Array, sample_weight: Array | None = None, **params: Array) -> Self:
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        template = self.template  # A closure over `self` would keep X alive in a reference cycle.
        self._fit = lambda: clone(template).fit(X, y, **params)
        self._fitted = None

        def fit_template() -> dict[str, Array]:
            fitted = self._fitted = self._fit()
            names = (name for name in STORED_ATTRIBUTES if hasattr(fitted, name))
            return {name: np.asarray(getattr(fitted, name)) for name in names}

        def get_key() -> str | None:
            return compute_content_key(f"{self.prefix}/{','.join(params)}", X, y, *params.values())

        self.key_, self._attributes = self.cache.get_or_compute(get_key, fit_template)
        if self.key_ is not None and self._fitted is not None:
            self.cache.fitted_estimators[self.key_] = self._fitted
        return self

    def unwrap(self) -> BaseEstimator:
        """Return the real estimator, refitting it if only its responses were stored."""
        if "key_" not in vars(self):
            return self.template
        if self._fitted is None and self.key_ is not None:
            if self.key_ not in self.cache.fitted_estimators:
                self.cache.fitted_estimators[self.key_] = self._fit()
            self._fitted = self.cache.fitted_estimators[self.key_]
        return self._fitted

    def evaluate_cached(
        self, name: str, function: Callable[[BaseEstimator], object], *inputs: Matrix
    ) -> Array:
        """Return `function(fitted estimator)`, cached under `name` and the content of `inputs`."""
        _, values = self.cache.get_or_compute(
            lambda: self.key_ and compute_content_key(f"{self.key_}/{name}", *inputs),
            lambda: {name: np.asarray(function(self.unwrap()))},
            prepare=self.unwrap,
        )
        return values[name].copy()  # The caller may modify it.

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name == "key_" or "template" not in vars(self):
            raise AttributeError(name)
        if name in STORED_ATTRIBUTES and "key_" in vars(self):
            if name not in self._attributes:
                raise AttributeError(name)
            return self._attributes[name][()]
        if name not in RESPONSE_METHODS:
            return getattr(self.unwrap() if name.endswith("_") else self.template, name)
        getattr(self.template, name)  # Raises AttributeError if the method is unavailable.

        def respond(X: Matrix, **params: object) -> Array:
            if params:
                return getattr(self.unwrap(), name)(X, **params)
            if name == "predict" and _counts_votes(self.template):
                return self.classes_[self.predict_proba(X).argmax(axis=1)]  # type: ignore[index, operator]
            return self.evaluate_cached(name, lambda fitted: getattr(fitted, name)(X), X)

        respond.__name__ = name  # scikit-learn dispatches on this name.
        return respond

    def __sklearn_clone__(self) -> CachedEstimator:
        return CachedEstimator(self.template, self.prefix, self.cache)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.template)


def _counts_votes(estimator: BaseEstimator) -> bool:
    """Return whether `predict` can reuse `predict_proba`. Weighted votes round differently."""
    is_weighted = getattr(estimator, "weights", "uniform") != "uniform"
    return has_trait(estimator, Trait.COUNTS_VOTES) and not is_weighted


def _get_random_state() -> tuple[bytes, int]:
    state = np.random.get_state()
    return state[1].tobytes(), state[2]


def compute_content_key(prefix: str, *inputs: object) -> str | None:
    """Append a hash of the exact content of `inputs`, or return None for an unknown type."""
    digest = hashlib.sha256()
    for value in inputs:
        arrays: list[object] = [value]
        if isinstance(value, pd.DataFrame):
            digest.update(repr((list(value.columns), list(value.dtypes))).encode())
            is_plain = all(isinstance(dtype, np.dtype) for dtype in value.dtypes)
            arrays = [value.to_numpy() if is_plain else None]
        elif isinstance(value, sparse.csr_matrix | sparse.csr_array):
            digest.update(repr(value.shape).encode())
            arrays = [value.data, value.indices, value.indptr]
        for array in arrays:
            if type(array) is not np.ndarray or array.dtype.hasobject:
                return None
            # The memory order can change the last bits of a sum.
            layout = (
                array.shape,
                array.dtype.str,
                array.flags.c_contiguous,
                array.flags.f_contiguous,
            )
            digest.update(repr(layout).encode())
            digest.update(array.ravel(order="K").view(np.uint8).data)
    return f"{prefix}/{digest.hexdigest()[:32]}"
