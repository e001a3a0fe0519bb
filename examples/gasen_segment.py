"""One network, bagging, AdaBoost and GASEN on UCI's image segmentation table: 1,500 rows train, 810 test."""

import argparse
import warnings

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from fastboost import AdaBoostClassifier, BaggingClassifier, GASENClassifier


def trial(X, y, seed):
    X, X_test, y, y_test = train_test_split(X, y, train_size=1500, stratify=y, random_state=seed)
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)

    def network(alpha=0.1):  # GASEN's default
        return MLPClassifier((20,), solver="lbfgs", max_iter=100, alpha=alpha, random_state=seed)

    models = {
        "one network": network(),
        "bagging": BaggingClassifier(network(), n_estimators=20, random_state=seed),
        # A network divides its penalty by the rows' total weight, which AdaBoost makes 1.
        "AdaBoost": AdaBoostClassifier(network(0.1 / len(X)), n_estimators=20, random_state=seed),
        "GASEN": GASENClassifier(network(), n_estimators=20, random_state=seed),
    }
    for name, model in models.items():
        error = 100 * (1 - model.fit(X, y).score(X_test, y_test))
        yield seed, name, error, len(getattr(model, "estimators_", [model]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="segment.parquet, with the labels in a column named target")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    arguments = parser.parse_args()
    X = pd.read_parquet(arguments.path)
    y = X.pop("target")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        rows = [row for seed in arguments.seeds for row in trial(X.to_numpy(float), y, seed)]
    results = pd.DataFrame(rows, columns=["seed", "method", "error %", "networks"]).set_index("seed")
    print(results.pivot(columns="method").round(2).to_string(), end="\n\n")
    print(results.groupby("method", sort=False).agg(["mean", "std"]).round(2))


if __name__ == "__main__":
    main()
