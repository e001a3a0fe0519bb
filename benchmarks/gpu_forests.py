"""On a GPU: forests beside XGBoost's random-forest mode at equal depth, and AdaBoost beside our CPU path."""

import argparse
import copy
import math
from typing import Any

import cupy
import xgboost
from gpu_boosting import (
    N_TEST_ROWS,
    RACES,
    announce,
    best_time,
    describe,
    predictions,
    print_heading,
    print_row,
    race,
    split,
)
from sklearn.base import clone

import fastboost
from fastboost.threads import count_threads

# Rows, columns, classes (0 for regression); and the depth.
FORESTS = [((1_000_000, 28, 2), 10), ((1_000_000, 28, 2), 16)]
FORESTS += [((10_000_000, 28, 2), 10), ((1_000_000, 200, 0), 10), ((500_000, 54, 7), 10)]
ADABOOST = [(10_000_000, 28, 2), (10_000_000, 28, 0)]
PEER_SECONDS, FEWEST_TREES, MOST_TREES = 3.0, 4, 100


def contenders(shape: tuple[int, int, int], depth: int, n_trees: int) -> tuple[Any, Any]:
    """Each tree of either sees the same share of distinct rows, and each split as many columns."""
    _, n_columns, n_classes = shape
    n_drawn = math.isqrt(n_columns) if n_classes else n_columns // 3
    ours = fastboost.RandomForestClassifier if n_classes else fastboost.RandomForestRegressor
    peer = xgboost.XGBRFClassifier if n_classes else xgboost.XGBRFRegressor
    shared = {"n_estimators": n_trees, "max_depth": depth, "random_state": 0, "device": "cuda"}
    share = (n_drawn + 0.5) / n_columns  # XGBoost rounds the number of columns down
    return ours(max_features=n_drawn, **shared), peer(subsample=0.632, colsample_bynode=share, **shared)


def error_of(model: Any, X: Any, y: Any) -> str:
    """The share of wrong classes, or the squared error: XGBoost's forest has no true probabilities."""
    predicted = cupy.asarray(predictions(model, X))
    errors = (predicted - y) ** 2 if predicted.ndim == 1 else predicted.argmax(axis=1) != y
    return f"{float(errors.mean()):.4f}"


def assert_same(gpu: Any, cpu: Any, X: Any) -> None:
    """The tests' data is too small for the paths that these sizes take."""
    assert (predictions(gpu, X) == predictions(cpu, X)).all(), "the GPU's predictions are not the CPU's"


def race_forests(shape: tuple[int, int, int], depth: int) -> None:
    """Both grow fewer than `MOST_TREES` where that many would take XGBoost over `PEER_SECONDS`."""
    X, y, *test = split(shape)
    one, two = (best_time(lambda n=n: contenders(shape, depth, n)[1].fit(X, y), 2) for n in (1, 2))
    n_trees = min(max(int(PEER_SECONDS / max(two - one, two / 20)), FEWEST_TREES), MOST_TREES)
    models = contenders(shape, depth, n_trees)
    cells, errors = race(*models, X, y), " / ".join(error_of(model, *test) for model in models)
    print_row(describe(shape), f"{n_trees} of depth {depth}", *cells, errors)
    assert_same(models[0], copy.copy(models[0]).set_params(device="cpu"), test[0])
    small = (clone(models[0]).set_params(n_estimators=2, device=device) for device in ("cuda", "cpu"))
    assert_same(*(model.fit(X, y) for model in small), test[0])


def adaboost(n_classes: int, device: str) -> Any:
    kind = fastboost.AdaBoostClassifier if n_classes else fastboost.AdaBoostRegressor
    return kind(random_state=0, device=device)


def race_adaboost(shape: tuple[int, int, int]) -> None:
    X, y, *test = split(shape)
    host_X, host_y, gpu, cpu = X.get(), y.get(), adaboost(shape[2], "cuda"), adaboost(shape[2], "cpu")
    cpu_fit, cpu_predict = (
        best_time(lambda: cpu.fit(host_X, host_y)),
        best_time(lambda: predictions(cpu, host_X)),
    )
    times = [
        (best_time(lambda: gpu.fit(X, y)), cpu_fit),
        (best_time(lambda: gpu.fit(host_X, host_y)), cpu_fit),
        (best_time(lambda: predictions(gpu, X)), cpu_predict),
        (best_time(lambda: predictions(gpu, host_X)), cpu_predict),
    ]
    cells = [f"{1e3 * gpu_time:,.1f} ms, {cpu_time / gpu_time:.1f}x" for gpu_time, cpu_time in times]
    errors = " / ".join(error_of(model, *test) for model in (gpu, cpu))
    print_row(describe(shape), f"{len(gpu.estimators_)} of depth {gpu.estimator_.max_depth}", *cells, errors)
    assert_same(gpu, cpu, test[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-rows", type=float, default=float("inf"))
    max_rows = parser.parse_args().max_rows
    # This compiles the kernels, those for large nodes and batches too: a slow call is timed only once.
    for shape in ((N_TEST_ROWS, 28, n_classes) for n_classes in (0, 2, 7)):
        X, y, *_ = split(shape)
        for model in *contenders(shape, 4, 2), adaboost(shape[2], "cuda"), adaboost(shape[2], "cpu"):
            predictions(clone(model).set_params(n_estimators=2).fit(X, y), X)
    announce()
    print_heading("data", "trees", *RACES, "test errors")
    for shape, depth in FORESTS:
        if shape[0] <= max_rows:
            race_forests(shape, depth)
    print(f"\nAdaBoost: our time on the GPU, and ours on {count_threads(None)} CPU threads over it\n")
    print_heading("data", "trees", *RACES, "test errors")
    for n_rows, *rest in ADABOOST:
        race_adaboost((int(min(n_rows, max_rows)), *rest))


if __name__ == "__main__":
    main()
