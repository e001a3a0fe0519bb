"""The papers' algorithms in plain NumPy. Each yields the training rows' raw scores after every round."""

import numpy as np
from scipy.special import expit, softmax


def leaves_of(X, target, weight, depth):
    """The rows of each leaf of a least-squares tree, found by trying every split."""

    def error(rows):
        return weight[rows] @ (target[rows] - np.average(target[rows], weights=weight[rows])) ** 2

    def grow(rows, depth):
        if not depth or np.ptp(target[rows]) == 0:
            return [rows]
        splits = [(rows[x <= cut], rows[x > cut]) for x in X[rows].T for cut in np.unique(x)[:-1]]
        if not splits:
            return [rows]
        best = min(splits, key=lambda split: error(split[0]) + error(split[1]))
        return grow(best[0], depth - 1) + grow(best[1], depth - 1)

    return grow(np.arange(len(X)), depth)


def tree_learner(depth):
    def fitted_values(X, target, weight):
        values = np.zeros(len(X))
        for rows in leaves_of(X, target, weight, depth):
            values[rows] = np.average(target[rows], weights=weight[rows])
        return values

    return fitted_values


def line_learner(X, target, weight):
    """The best line on one column."""
    root, ones = np.sqrt(weight), np.ones(len(X))
    designs = [np.column_stack([ones, x]) for x in X.T]
    fits = [design @ np.linalg.lstsq(design * root[:, None], target * root)[0] for design in designs]
    return min(fits, key=lambda fit: weight @ (target - fit) ** 2)


def quantile(values, weight, share):
    return np.quantile(values, share, weights=weight, method="inverted_cdf")


def friedman_regression(X, y, weight, loss, alpha, rate, depth):
    """Algorithms 2 to 4 of Friedman (2001), and the same for a quantile."""
    share = alpha if loss == "quantile" else 0.5
    raw = np.full(
        len(y), np.average(y, weights=weight) if loss == "squared_error" else quantile(y, weight, share)
    )
    while True:
        residual = y - raw
        delta = quantile(abs(residual), weight, alpha) if loss == "huber" else np.inf
        target = residual.clip(-delta, delta)
        if loss in ("absolute_error", "quantile"):
            target = share * (residual > 0) - (1 - share) * (residual < 0)
        raw = raw.copy()
        for rows in leaves_of(X, target, weight, depth):
            step = 0.0 if loss == "squared_error" else quantile(residual[rows], weight[rows], share)
            if loss in ("squared_error", "huber"):
                step += np.average((residual[rows] - step).clip(-delta, delta), weights=weight[rows])
            raw[rows] += rate * step
        yield raw


def _class_start(y, weight):
    """The classes as columns, the prior's scores, and what multiplies a step."""
    is_class = np.eye(y.max() + 1)[y]
    logs, n_classes = np.log(weight @ is_class), is_class.shape[1]
    if n_classes == 2:
        return is_class[:, 1:], np.full((len(y), 1), logs[1] - logs[0]), 1.0
    return is_class, np.tile(logs - logs.mean(), (len(y), 1)), (n_classes - 1) / n_classes


def _shares(raw):
    return expit(raw) if raw.shape[1] == 1 else softmax(raw, axis=1)


def friedman_classification(X, y, weight, loss, rate, depth):
    """Algorithms 5 and 6 of Friedman (2001), and the same for the exponential loss."""
    is_class, raw, factor = _class_start(y, weight)
    raw, sign = raw / (2 if loss == "exponential" else 1), 2 * is_class - 1
    while True:
        targets, curvatures = is_class - _shares(raw), _shares(raw) * (1 - _shares(raw))
        if loss == "exponential":
            targets, curvatures = sign * np.exp(-sign * raw), np.exp(-sign * raw)
        raw = raw.copy()
        for k, (target, curvature) in enumerate(zip(targets.T, curvatures.T, strict=True)):
            for rows in leaves_of(X, target, weight, depth):
                raw[rows, k] += (
                    rate * factor * (weight[rows] @ target[rows]) / (weight[rows] @ curvature[rows])
                )
        yield raw


def logit_boost(X, y, weight, learner, rate, max_response):
    """Algorithms 3 and 6 of Friedman, Hastie and Tibshirani (2000), with a clipped row's weight raised."""
    is_class, raw, factor = _class_start(y, weight)
    while True:
        p = _shares(raw)
        responses = ((is_class - p) / (p * (1 - p))).clip(-max_response, max_response)
        weights = weight[:, None] * (is_class - p) / responses
        steps = np.column_stack([learner(X, z, w) for z, w in zip(responses.T, weights.T, strict=True)])
        if steps.shape[1] > 1:
            steps -= steps.mean(axis=1, keepdims=True)
        yield (raw := raw + rate * factor * steps)


def l2_boost(X, y, weight, learner, rate):
    """Bühlmann and Yu (2003)."""
    raw = np.full(len(y), np.average(y, weights=weight))
    while True:
        yield (raw := raw + rate * learner(X, y - raw, weight))
