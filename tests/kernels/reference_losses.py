"""Random draws, losses and refitted leaves, in plain Python and NumPy."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from fastboost_kernels.boosting import LossKind


def draw(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return (z ^ z >> 31) >> 1


def uniform(key, counter):
    return (draw(key, counter) >> 13) / 2**50


def weighted_quantile(values, weight, quantile):
    if not len(values):
        return 0.0
    distinct, which = np.unique(values, return_inverse=True)
    through = np.bincount(which, weight).cumsum()
    place = np.searchsorted(through, quantile * through[-1])
    is_tie = through[place] == quantile * through[-1] and place + 1 < len(distinct)
    return distinct[place : place + 1 + is_tie].mean()


def huber_delta(residual, weight, quantile):
    return weighted_quantile(abs(residual), weight, quantile) or np.inf


def huber_leaf(residual, weight, delta):
    median = weighted_quantile(residual, weight, 0.5)
    return (
        median + np.average((residual - median).clip(-delta, delta), weights=weight) if len(weight) else 0.0
    )


def derivatives(loss, y, raw, output, delta=None):
    """The unweighted gradient and hessian of one output. `y` is (targets, rows), `raw` (outputs, rows)."""
    y, own, ones = y[output % len(y)], raw[output], np.ones(raw.shape[1])
    match loss.kind:
        case LossKind.SQUARED:
            return own - y, ones
        case LossKind.QUANTILE:
            return loss.slope * ((own > y) - loss.quantiles[output]) * (own != y), ones
        case LossKind.HUBER:
            return (own - y).clip(-delta, delta), ones
        case LossKind.POISSON:
            return np.exp(own) - y, np.exp(own)
        case LossKind.GAMMA:
            return 1 - y * np.exp(-own), y * np.exp(-own)
        case LossKind.BINOMIAL:
            return np.where(y, -expit(-own), expit(own)), expit(own) * expit(-own)
        case LossKind.MULTINOMIAL:
            probability = softmax(raw, axis=0)[output]
            return probability - (y == output), probability * (1 - probability)


def mean_loss(loss, y, raw, weight):
    y = y[np.arange(loss.n_outputs) % len(y)]
    residual = y - raw
    match loss.kind:
        case LossKind.SQUARED:
            terms = residual**2 / 2
        case LossKind.QUANTILE:
            terms = loss.slope * residual * (np.array(loss.quantiles)[:, None] - (residual < 0))
        case LossKind.HUBER:
            delta = np.array(loss.reported_deltas)[:, None]
            terms = np.where(abs(residual) <= delta, residual**2 / 2, delta * (abs(residual) - delta / 2))
        case LossKind.POISSON:
            terms = np.exp(raw) - y * raw
        case LossKind.GAMMA:
            terms = raw + y * np.exp(-raw)
        case LossKind.BINOMIAL:
            terms = np.logaddexp(0, raw) - y * raw
        case LossKind.MULTINOMIAL:
            terms = logsumexp(raw, axis=0) - np.take_along_axis(raw, y[:1].astype(int), axis=0)
        case LossKind.GIVEN:
            return np.nan
    return np.average(terms.mean(axis=0), weights=weight)
