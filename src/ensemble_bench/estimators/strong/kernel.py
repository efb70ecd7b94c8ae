"""Kernel ridge regression on a subset of centers, for both tasks."""

import copy
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from scipy import linalg, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import euclidean_distances
from sklearn.utils import gen_batches

from ensemble_bench.data.dataset import Array
from ensemble_bench.estimators.strong.validation import BestStage, Choice, Sample

RELEVANCE_ROWS = 2000
PREDICTION_BATCH_ROWS = 5000
KERNEL_BATCH_ROWS = 32  # The intermediate arrays of this many rows stay in the CPU's cache.
JITTER = 1e-7


class _KernelModel(BaseEstimator):
    """A Matérn 3/2 kernel on columns that are weighted by their importance in a small forest.

    `widths` are relative to the mean distance between rows. A classifier fits class indicators,
    and applies a softmax to them, times one of `sharpnesses`. `fit` takes the first of each tuple.
    """

    def __init__(
        self,
        widths: tuple[float, ...] = (1.5, 0.4),
        alphas: tuple[float, ...] = (0.3, 0.002, 0.03, 3.0),
        sharpnesses: tuple[float, ...] = (3.0, 2.0, 4.5, 7.0, 10.0),
        max_centers: int = 700,
        random_state: int = 0,
    ) -> None:
        self.widths = widths
        self.alphas = alphas
        self.sharpnesses = sharpnesses
        self.max_centers = max_centers
        self.random_state = random_state

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        next(self._iter_fits(Sample(X, y, sample_weight)))
        self.sharpness_ = self.sharpnesses[0]
        return self

    def train(self, train: Sample, validations: Sequence[Sample]) -> list[Choice]:
        """Return the best width, alpha and sharpness for each validation set."""
        trackers, choices, kernels = [BestStage() for _ in validations], {}, []
        distances: list[Array] = []
        for width, alpha in self._iter_fits(train):
            if alpha == self.alphas[0]:
                distances = distances or [self._compute_distances(each.X) for each in validations]
                kernels = [_evaluate_matern(each, self.length_) for each in distances]
            for index, (sample, kernel) in enumerate(zip(validations, kernels, strict=True)):
                values = kernel @ self.coefficients_
                for sharpness in self.sharpnesses[: None if is_classifier(self) else 1]:
                    self.sharpness_ = sharpness
                    if trackers[index].add_loss(sample.compute_loss(self._apply_link(values))):
                        best = {"widths": width, "alphas": alpha, "sharpnesses": sharpness}
                        params: dict[str, object] = {k: (v,) for k, v in best.items()}
                        choices[index] = Choice(copy.copy(self), params, {})
        return [choices[index] for index in range(len(validations))]

    def _iter_fits(self, train: Sample) -> Iterator[tuple[float, float]]:
        """Fit each width with each alpha, and yield the two."""
        X, y, weights = train
        targets = np.eye(y.max() + 1)[y] if is_classifier(self) else y
        self.mean_ = np.average(targets, axis=0, weights=weights)
        order = np.random.RandomState(self.random_state).permutation(len(X))
        self.relevances_ = self._measure_relevances(
            *(a[order[:RELEVANCE_ROWS]] for a in (X, targets))
        )
        center_rows = np.sort(order[: self.max_centers])
        self.centers_ = (X * self.relevances_)[center_rows]
        distances = self._compute_distances(X)
        roots = np.sqrt(np.ones(len(X)) if weights is None else weights / weights.mean())
        residuals = ((targets - self.mean_).T * roots).T
        for width in self.widths:
            self.length_ = width * (distances.mean() or 1.0)
            kernel = _evaluate_matern(distances, self.length_)
            penalty, identity = kernel[center_rows], np.eye(len(center_rows))
            kernel *= roots[:, None]
            if len(center_rows) == len(X):  # The exact solution needs no Gram matrix.
                gram, moments, penalty, factors = kernel * roots, residuals, identity, roots
            else:
                gram, moments, factors = kernel.T @ kernel, kernel.T @ residuals, 1.0
            gram += JITTER * gram.diagonal().mean() * identity / len(identity) ** 0.5
            for alpha in self.alphas:
                factor = linalg.cho_factor(gram + alpha * penalty, check_finite=False)
                self.coefficients_ = (linalg.cho_solve(factor, moments).T * factors).T
                yield width, alpha

    def _measure_relevances(self, X: Array, targets: Array) -> Array:
        forest = ExtraTreesRegressor(
            10,
            min_samples_leaf=min(5, len(X) // 20 + 1),
            max_features=0.5,
            random_state=self.random_state,
        )
        importances = forest.fit(X, targets).feature_importances_
        return np.sqrt(importances + 0.02 / len(importances))

    def _compute_distances(self, X: Array) -> Array:
        return euclidean_distances(X * self.relevances_, self.centers_)

    def _apply_link(self, values: Array) -> Array:
        if not is_classifier(self):
            return self.mean_ + values
        prior = np.log(self.mean_.clip(np.finfo(float).tiny))
        return special.softmax(prior + self.sharpness_ * values, axis=1)

    def _compute_response(self, X: Array) -> Array:
        batches = gen_batches(len(X), PREDICTION_BATCH_ROWS)
        distances = (self._compute_distances(X[rows]) for rows in batches)
        values = [_evaluate_matern(each, self.length_) @ self.coefficients_ for each in distances]
        return self._apply_link(np.concatenate(values))


def _evaluate_matern(distances: Array, length: float) -> Array:
    kernel = np.empty(distances.shape, np.result_type(distances, length))
    for rows in gen_batches(len(distances), KERNEL_BATCH_ROWS):
        scaled = distances[rows] / length
        kernel[rows] = (1 + scaled) * np.exp(-scaled)
    return kernel


class KernelClassifier(ClassifierMixin, _KernelModel):
    """It takes class indices."""

    def predict_proba(self, X: Array) -> Array:
        return self._compute_response(X)


class KernelRegressor(RegressorMixin, _KernelModel):
    def predict(self, X: Array) -> Array:
        return self._compute_response(X)
