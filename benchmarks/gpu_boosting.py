"""Boosting on a GPU beside XGBoost's, on generated data, from host arrays and from device arrays."""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import cupy
import xgboost

import fastboost

N_TEST_ROWS = 200_000
# Rows, columns, classes (0 for regression).
SHAPES = [(100_000, 28, 2), (1_000_000, 28, 2), (10_000_000, 28, 2), (50_000_000, 28, 2)]
SHAPES += [(1_000_000, 200, 0), (500_000, 54, 7)]
TREES = {"31 leaves": (31, None), "depth 10": (None, 10)}
RACES = "fit, device", "fit, host", "predict, device", "predict, host"


def generate(n_rows: int, n_columns: int, n_classes: int) -> tuple[Any, Any]:
    """Sums of products and waves of the columns, with noise."""
    rng = cupy.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), dtype=cupy.float32)
    scores = rng.standard_normal((max(n_classes, 1), n_rows), dtype=cupy.float32)
    for term in range(12 * len(scores)):
        first, second, third = (X[:, (term * step + step // 2) % n_columns] for step in (3, 5, 11))
        scores[term % len(scores)] += (first * (second > 0.3) + cupy.sin(2 * third)) / (1 + term % 5)
    return X, scores.argmax(axis=0).astype(cupy.int32) if n_classes else scores[0]


def contenders(n_classes: int, max_leaves: int | None, max_depth: int | None) -> tuple[Any, Any]:
    ours = fastboost.HistGradientBoostingClassifier if n_classes else fastboost.HistGradientBoostingRegressor
    peer = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    return (
        ours(
            max_leaf_nodes=max_leaves,
            max_depth=max_depth,
            l2_regularization=1.0,
            early_stopping=False,
            device="cuda",
        ),
        peer(
            n_estimators=100,
            learning_rate=0.1,
            max_leaves=max_leaves or 0,
            max_depth=max_depth or 0,
            grow_policy="lossguide" if max_leaves else "depthwise",
            max_bin=255,
            min_child_weight=20 * (0.2 if n_classes else 1.0),  # its nearest to 20 rows a leaf
            reg_lambda=1.0,
            device="cuda",
        ),
    )


def best_time(call: Callable[[], Any], n_runs: int = 5) -> float:
    """The least of up to `n_runs`, within about a second and a half."""
    times: list[float] = []
    cupy.get_default_memory_pool().free_all_blocks()  # a peer cannot use what our last call left in the pool
    while len(times) < n_runs and sum(times) < 1.5:
        cupy.cuda.Device().synchronize()
        started = time.perf_counter()
        call()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - started)
    return min(times)


def predictions(model: Any, X: Any) -> Any:
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def loss_of(model: Any, X: Any, y: Any) -> float:
    predicted = cupy.asarray(predictions(model, X))
    if predicted.ndim == 1:
        return float(((predicted - y) ** 2).mean())
    return float(-cupy.log(predicted[cupy.arange(len(y)), y]).mean())


def split(shape: tuple[int, int, int]) -> tuple[Any, Any, Any, Any]:
    """The training rows' X and y, then the test rows'."""
    X, y = generate(shape[0] + N_TEST_ROWS, *shape[1:])
    return X[: shape[0]], y[: shape[0]], X[shape[0] :], y[shape[0] :]


def describe(shape: tuple[int, int, int]) -> str:
    return f"{shape[0]:,} x {shape[1]}, " + (f"{shape[2]} classes" if shape[2] else "regression")


def print_heading(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def race(ours: Any, peer: Any, X: Any, y: Any) -> list[str]:
    """The cells of `RACES`. XGBoost would bin host arrays on the CPU, so they are first copied for it."""
    host_X, host_y = X.get(), y.get()
    races = [
        (lambda: ours.fit(X, y), lambda: peer.fit(X, y)),
        (lambda: ours.fit(host_X, host_y), lambda: peer.fit(cupy.asarray(host_X), cupy.asarray(host_y))),
        (lambda: predictions(ours, X), lambda: predictions(peer, X)),
        (lambda: predictions(ours, host_X), lambda: cupy.asnumpy(predictions(peer, cupy.asarray(host_X)))),
    ]
    times = [(best_time(our_call), best_time(peer_call)) for our_call, peer_call in races]
    assert json.loads(peer.get_booster().save_config())["learner"]["generic_param"]["device"].startswith(
        "cuda"
    )
    return [f"{1e3 * our_time:,.1f} ms, {peer_time / our_time:.1f}x" for our_time, peer_time in times]


def announce() -> None:
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"\n{name}, XGBoost {xgboost.__version__}: our time, and XGBoost's over ours\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-rows", type=float, default=float("inf"))
    max_rows = parser.parse_args().max_rows
    for n_classes in 0, 2, 3:  # compiles the kernels
        for model in contenders(n_classes, 31, None):
            X, y = generate(5000, 28, n_classes)
            predictions(model.fit(X, y), X)
    announce()
    print_heading("data", "trees", *RACES, "test losses")
    for shape in (shape for shape in SHAPES if shape[0] <= max_rows):
        X, y, *test = split(shape)
        for trees, limits in TREES.items():
            models = contenders(shape[2], *limits)
            cells = race(*models, X, y)
            our_loss, peer_loss = (loss_of(model, *test) for model in models)
            print_row(describe(shape), trees, *cells, f"{our_loss:.4f} / {peer_loss:.4f}")
            assert our_loss <= 1.01 * peer_loss, "the test loss is over 1% above XGBoost's"


if __name__ == "__main__":
    main()
