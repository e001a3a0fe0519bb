"""Gradient boosting with a loss of one's own, from `fastboost.backend`: the pseudo-Huber loss."""

import numpy as np
from sklearn.datasets import make_friedman1

from fastboost import HistGradientBoostingRegressor, backend


class PseudoHuberBooster:
    def fit(self, X, y, n_rounds=100, delta=3.0, **options):
        binned = backend.bin_features(X)
        self.start, self.trees = np.median(y), []
        error = self.start - y
        for _ in range(n_rounds):
            weight = delta / np.sqrt(error * error + delta**2)  # bounds the curvature, so no step overshoots
            tree, values = backend.grow_tree(binned, error * weight, weight, learning_rate=0.1, **options)
            error += values
            self.trees.append(tree)
        return self

    def predict(self, X):
        return backend.predict(self.trees, X, start=self.start)


if __name__ == "__main__":
    X, y = make_friedman1(100_000, random_state=0)
    X_test, y_test = make_friedman1(10_000, random_state=1)
    y += np.random.default_rng(0).standard_t(1.5, len(y))  # wild outliers
    for model in PseudoHuberBooster(), HistGradientBoostingRegressor(early_stopping=False):
        print(
            f"{type(model).__name__}: mean error {abs(model.fit(X, y).predict(X_test) - y_test).mean():.2f}"
        )
