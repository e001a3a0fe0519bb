"""Slow, obvious boosting in floats, with no histogram, that checks each choice of a fitted forest.

Where gains tie within rounding, either choice is right. So the reference finds the best gain on offer at each
step, requires the forest's split to reach it, and goes on from that split.
"""

from dataclasses import dataclass

import numpy as np
import pytest
from jobs import given_derivatives, matrix_of
from reference_losses import derivatives, draw, huber_delta, huber_leaf, mean_loss, uniform, weighted_quantile
from reference_predict import goes_left, predict_reference

from fastboost_kernels.boosting import LossKind
from fastboost_kernels.cpu.binning import find_bins
from fastboost_kernels.cpu.team import Team
from fastboost_kernels.forest import LEAF
from fastboost_kernels.rules import CATEGORY_FLOOR, CATEGORY_SMOOTHING
from fastboost_kernels.tables import matrix_table


@dataclass
class Node:
    rows: np.ndarray
    key: int
    path: tuple = ()  # the columns that its ancestors split on
    lower: float = -np.inf
    upper: float = np.inf
    value: float = 0.0  # before the learning rate
    offer: float = 0.0  # its best gain


class TreeCheck:
    """`gradient` and `hessian` are weighted, and `rows` are those drawn for the tree."""

    def __init__(self, job, X, bins, gradient, hessian, rows):
        self.growth, self.X, self.bins, self.rows = job.growth, X, bins, rows
        self.sums = np.column_stack([gradient, hessian, np.ones(len(X))])
        self.features = bins.usable_columns(np.isnan(X).any(axis=0)).tolist()
        self.signs = np.zeros(X.shape[1], int) if job.growth.monotonic is None else job.growth.monotonic
        self.noise = (gradient[rows] ** 2).sum() / hessian[rows].sum() if len(rows) else 0.0
        self.slack = 1e-8 * (gradient[rows] ** 2 / hessian[rows]).sum()

    def value(self, sums, node):
        return np.clip(-sums[..., 0] / (sums[..., 1] + self.growth.l2), node.lower, node.upper)

    def gains(self, node, column, sides):
        """Of sending left the rows marked in each row of `sides`; zero where that breaks a rule."""
        parts = sides @ self.sums[node.rows], ~sides @ self.sums[node.rows], self.sums[node.rows].sum(axis=0)
        with np.errstate(invalid="ignore"):
            values = [self.value(sums, node) for sums in parts]
        left, right, whole = (
            -value * (2 * sums[..., 0] + (sums[..., 1] + self.growth.l2) * value)
            for sums, value in zip(parts, values, strict=True)
        )
        least = np.minimum(parts[0], parts[1])
        is_valid = (least[:, 2] >= self.growth.min_samples_leaf) & (least[:, 1] >= self.growth.min_hessian)
        gains = np.where(
            is_valid & (self.signs[column] * (values[1] - values[0]) >= 0), left + right - whole, 0
        )
        if self.bins.is_categorical[column]:
            n_present = len(np.unique(self.X[node.rows, column]))
            return np.maximum(gains - self.noise * max(n_present - 2, 0), gains * CATEGORY_FLOOR)
        return gains

    def candidates(self, node, column):
        x = self.X[node.rows, column]
        if not self.bins.is_categorical[column]:
            sides = x <= self.bins.edges[slice(*self.bins.edge_start[column : column + 2]), None]
            return np.vstack([sides, sides | np.isnan(x)])
        levels, which = np.unique(x, return_inverse=True)
        gradient, hessian = (np.bincount(which, self.sums[node.rows, i]) for i in (0, 1))
        excess = gradient - hessian * gradient.sum() / hessian.sum()
        pull = excess / (hessian + CATEGORY_SMOOTHING * hessian.sum() / len(x))
        return pull.round(12).argsort(kind="stable").argsort()[which] <= np.arange(len(levels))[:, None]

    def allowed(self, node):
        growth, columns = self.growth, self.features
        if len(node.path) == growth.max_depth or len(node.rows) < 2:
            return []
        if growth.interaction_groups is not None:
            groups = [group for group in growth.interaction_groups if group[list(node.path)].all()]
            columns = [column for column in columns if any(group[column] for group in groups)]
        if growth.max_interacting:
            columns = [column for column in columns if len({column, *node.path}) <= growth.max_interacting]
        n_wanted, drawn = np.ceil(growth.max_features * len(columns)), []
        for n_seen, column in enumerate(columns):
            if uniform(node.key, 2 + self.features.index(column)) * (len(columns) - n_seen) < n_wanted - len(
                drawn
            ):
                drawn.append(column)
        return drawn

    def with_offer(self, node):
        offers = (
            self.gains(node, column, self.candidates(node, column)).max() for column in self.allowed(node)
        )
        node.offer = max(offers, default=0.0)
        return node

    def check_splits(self, tree, key):
        """Replays the tree's splits, best first, and returns its nodes."""
        nodes, waiting = {0: self.with_offer(Node(self.rows, key))}, {0}
        total = self.sums[self.rows].sum(axis=0)
        nodes[0].value = self.value(total, nodes[0]) if total[1] >= self.growth.min_hessian else 0.0
        while inner := [number for number in waiting if tree.feature[number] != LEAF]:
            number = max(inner, key=lambda number: nodes[number].offer)
            node, column = nodes[number], tree.feature[number]
            x = self.X[node.rows, column]
            side = goes_left(tree, number, x)
            assert column in self.allowed(node)
            assert min(side.sum(), (~side).sum()) >= self.growth.min_samples_leaf
            best = pytest.approx(max(nodes[other].offer for other in waiting), rel=1e-6, abs=self.slack)
            assert self.gains(node, column, side[None])[0] == best
            assert tree.gain[number] == best
            unseen = np.setdiff1d(np.arange(self.bins.n_bins[column] * self.bins.is_categorical[column]), x)
            unseen = unseen if np.isnan(x).any() else np.append(unseen, np.nan)
            assert (goes_left(tree, number, unseen) == (2 * side.sum() > len(side))).all()
            children = [
                Node(rows, draw(node.key, i), (*node.path, column), node.lower, node.upper)
                for i, rows in enumerate([node.rows[side], node.rows[~side]])
            ]
            for child in children:
                child.value = self.value(self.sums[child.rows].sum(axis=0), node)
            if self.signs[column]:
                low, high = children[:: self.signs[column]]
                low.upper = high.lower = (low.value + high.value) / 2
            nodes.update(enumerate(map(self.with_offer, children), tree.left[number]))
            waiting ^= {number, tree.left[number], tree.left[number] + 1}
        assert len(waiting) <= (self.growth.max_leaves or np.inf)
        assert len(waiting) == self.growth.max_leaves or all(nodes[n].offer <= self.slack for n in waiting)
        nodes = [nodes[number] for number in range(len(tree.left))]
        np.testing.assert_array_equal(tree.cover, [len(node.rows) for node in nodes])
        return nodes


def refit(tree, signs, leaf_value):
    """Inner nodes get their leaves' mean. Then, from the root down, monotonic splits clip their sides."""
    values, bounds = np.zeros(len(tree.left)), np.tile([-np.inf, np.inf], (len(tree.left), 1))
    for number, left in reversed(list(enumerate(tree.left))):
        pair = slice(left, left + 2)
        values[number] = np.average(values[pair], weights=tree.cover[pair]) if left else leaf_value(number)
    for number in np.flatnonzero(tree.left):
        pair = tree.left[number] + np.arange(2)
        bounds[pair] = bounds[number]
        if sign := signs[tree.feature[number]]:
            low, high = pair[::sign]
            bounds[low, 1] = bounds[high, 0] = values[pair].clip(*bounds[number]).mean()
    return values.clip(*bounds.T)


def check_tree(job, X, bins, raw, tree, round_key):
    loss, y, output = job.loss, job.training.y, int(tree.tree_output[0])
    weight = np.ones(len(X)) if job.training.weight is None else job.training.weight
    rows, row_key = np.arange(len(X)), draw(round_key, 0)
    if job.growth.subsample < 1:
        rows = rows[[uniform(row_key, row) < job.growth.subsample for row in range(len(X))]]
    residual, delta = y[output % len(y)] - raw[output], np.inf
    if loss.kind == LossKind.HUBER:
        delta = huber_delta(residual[rows], weight[rows], loss.quantiles[output])
    if loss.kind == LossKind.GIVEN:
        gradient, hessian = given_derivatives(y[output], raw[output])
    else:
        gradient, hessian = derivatives(loss, y, raw, output, delta)
    check = TreeCheck(job, X, bins, gradient * weight, hessian * weight, rows)
    nodes = check.check_splits(tree, draw(round_key, 1 + output))
    values = np.array([node.value for node in nodes])
    held = [(residual[node.rows], weight[node.rows]) for node in nodes]
    if loss.kind == LossKind.QUANTILE:
        values = refit(tree, check.signs, lambda n: weighted_quantile(*held[n], loss.quantiles[output]))
    elif delta < np.inf:
        values = refit(tree, check.signs, lambda n: huber_leaf(*held[n], delta))
    steps = np.clip(job.growth.learning_rate * values, -job.growth.max_step, job.growth.max_step)
    np.testing.assert_allclose(tree.value[:, 0], steps, rtol=1e-6, atol=1e-9)


def check_fit(job, fit):
    """Every split, value, loss and score of a `jobs.Fit`."""
    X, n_training, n_outputs = matrix_of(job), job.training.n_rows, job.loss.n_outputs
    bins = find_bins(job._replace(training=job.training._replace(table=matrix_table(X))), Team(1))
    raw = np.broadcast_to(job.scores, (n_outputs, len(X)))
    np.testing.assert_array_equal(fit.forest.tree_output, np.tile(range(n_outputs), len(fit.losses)))
    for number, losses in enumerate(fit.losses):
        trees = fit.forest.trees(number * n_outputs, (number + 1) * n_outputs)
        key = draw(job.growth.seed, job.first_round + number)
        for output in range(n_outputs):
            check_tree(job, X[:n_training], bins, raw[:, :n_training], trees.trees(output, output + 1), key)
        raw = predict_reference(trees, X, raw.T).T
        parts = zip(job.parts, np.split(raw, [n_training], axis=1), strict=False)
        expected = [mean_loss(job.loss, rows.y, own, rows.weight) for rows, own in parts]
        np.testing.assert_allclose(losses, [*expected, np.nan][:2], rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(fit.scores, raw)
