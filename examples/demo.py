"""Train and predict with fastboost and scikit-learn, on real tables and on a large generated one."""

import time

from sklearn import datasets, ensemble
from sklearn.model_selection import train_test_split

import fastboost

CLASSIFIER, REGRESSOR = "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"
LINE = "{:<10}{:>13}{:>11}{:>11}"


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def compare(title, estimator, X, y):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    print(f"\n{title}: {len(X):,} training rows, {X.shape[1]} columns")
    print(LINE.format("", "fit", "predict", "accuracy" if estimator == CLASSIFIER else "R squared"))
    seconds = []
    for library in fastboost, ensemble:  # the import is the only difference
        model = getattr(library, estimator)(early_stopping=False, random_state=0)
        seconds.append((timed(model.fit, X, y), timed(model.predict, X_test)))
        times = (f"{1e3 * each:,.1f} ms" for each in seconds[-1])
        print(LINE.format(library.__name__.split(".")[0], *times, f"{model.score(X_test, y_test):.4f}"))
    print(
        LINE.format("speed-up", *(f"{theirs / ours:.1f}x" for ours, theirs in zip(*seconds, strict=True)), "")
    )


def main():
    tables = [
        ("Breast cancer diagnoses", CLASSIFIER, *datasets.load_breast_cancer(return_X_y=True)),
        ("Handwritten digits", CLASSIFIER, *datasets.load_digits(return_X_y=True)),
        ("Diabetes progression", REGRESSOR, *datasets.load_diabetes(return_X_y=True)),
        (
            "Generated",
            CLASSIFIER,
            *datasets.make_classification(625_000, 28, n_informative=16, random_state=0),
        ),
    ]
    print("Compiling the kernels, or loading them from the cache of an earlier run...", end=" ", flush=True)
    start = time.perf_counter()
    for _, estimator, X, y in tables:
        getattr(fastboost, estimator)(early_stopping=False).fit(X[:5000], y[:5000]).predict(X[:5000])
    print(f"{time.perf_counter() - start:.1f} s")
    for table in tables:
        compare(*table)


if __name__ == "__main__":
    main()
