"""What the grower on value ranks must make, in plain NumPy: every cut of a node is scored from its rows."""

from typing import NamedTuple

import numpy as np
from reference_losses import draw
from scipy.special import xlogy

from fastboost_kernels.growing import Search
from fastboost_kernels.packed import CATEGORICAL, COLUMN_SHIFT, MISSING_LEFT, Criterion

# The heaviest node that tries every cut, and the fewest and the most buckets of a heavier one.
RESOLUTIONS = {Search.COARSE: (64, 64, 256), Search.FINE: (160, 1024, 1024)}


class Node(NamedTuple):
    place: int
    rows: np.ndarray
    unseen: np.ndarray  # the rows of no weight that reach it
    column: int  # -1 in a leaf
    threshold: float
    missing_left: bool


def drawn_columns(seed, path, columns):
    """A node's columns in the order of its draws, each with a share of the way across it."""
    key, columns = draw(int(seed), 0), list(columns)
    for side in path:
        key = draw(key, side)
    for order in range(len(columns)):
        bits = draw(key, 2 + order)
        pick = order + ((bits >> 32) * (len(columns) - order) >> 31)
        columns[order], columns[pick] = columns[pick], columns[order]
        yield columns[order], bits % 2**32 / 2**32


def read_tree(packed, tree, X, weight):
    """The nodes by their paths of 0 for left and 1 for right, parents first."""
    nodes = packed.nodes[packed.tree_start[tree] : packed.tree_start[tree + 1]]
    sets, found, pending = packed.sets[packed.set_start[tree] :], {}, [((), 0, np.arange(len(X)))]
    while pending:
        path, place, rows = pending.pop()
        number, flags, link = nodes[place].item()
        column, missing_left = max(flags >> COLUMN_SHIFT, -1), flags >= 0 and bool(flags & MISSING_LEFT)
        found[path] = Node(
            place, rows[weight[rows] > 0], rows[weight[rows] == 0], column, number, missing_left
        )
        if column < 0:
            continue
        x = X[rows, column]
        left = x <= number
        if flags & CATEGORICAL:
            size = sets[int(number)]
            members = sets[int(number) + 1 :][: abs(size)]
            if size >= 0:
                members = np.flatnonzero(np.unpackbits(members.view(np.uint8), bitorder="little"))
            left = np.isin(x, members)
        left = np.where(np.isnan(x), missing_left, left)
        assert link > place
        pending += [((*path, 0), link, rows[left]), ((*path, 1), link + 1, rows[~left])]
    assert sorted(node.place for node in found.values()) == list(range(len(nodes)))
    return found


def _medians(y, weights):
    order = y.argsort()
    reached = 2 * weights[:, order].cumsum(1) / weights.sum(1, keepdims=True)
    return (y[order][(reached >= 1 - 2**-40).argmax(1)] + y[order][(reached >= 1 + 2**-40).argmax(1)]) / 2


def measure(rules, y, weights):
    """For each row of `weights`: the values, and the weight times the impurity."""
    total, values, loss = weights.sum(1), [], 0
    for output, target in enumerate(y):
        if rules.n_classes:
            shares = weights @ (target[:, None] == np.arange(rules.n_classes[output])) / total[:, None]
            terms = shares * (1 - shares) if rules.criterion == Criterion.GINI else -xlogy(shares, shares)
            values.append(shares)
            loss += total * terms.sum(1) / (1 if rules.criterion == Criterion.GINI else np.log(2))
            continue
        centre = 0 if rules.criterion == Criterion.POISSON else target[weights.sum(0).argmax()]
        target = target - centre
        if rules.criterion == Criterion.ABSOLUTE:
            value = _medians(target, weights)[:, None]
            errors = abs(target - value)
        else:
            value = (weights @ target / total)[:, None]
            errors = (target - value) ** 2
        if rules.criterion == Criterion.POISSON:
            errors = xlogy(target, target / np.where(value > 0, value, 1)) - (target - value)
        values.append(value + centre)
        loss += (weights * errors).sum(1)
    return np.hstack(values), loss / len(y)


def random_threshold(x, share):
    low, high = np.nanmin(x), np.nanmax(x)
    threshold = low * (1 - share) + high * share
    return np.inf if low == high else threshold if low <= threshold < high else low


def offered_cuts(search, column, rows, size, share):
    """A row of flags for each way to send rows left that a node must consider in a numeric column."""
    x = column[rows]
    is_missing, cuts = np.isnan(x), np.unique(x[~np.isnan(x)])
    if len(cuts) and search == Search.RANDOM:
        cuts = np.array([random_threshold(x, share)])
    elif len(cuts) > 1 and search in RESOLUTIONS and size > RESOLUTIONS[search][0]:
        _, fewest, most = RESOLUTIONS[search]
        values = np.unique(column)
        low, high = values.searchsorted(cuts[[0, -1]]) - [0, not is_missing.any()]
        n_bits = int(np.clip((size - 1).bit_length(), np.log2(fewest), np.log2(most)))
        width = 2 ** max(int(high - low).bit_length() - n_bits, 0)
        cuts = values[[*range(low + width - 1, high, width), high]]
    lefts = x <= cuts[:, None]
    return np.vstack([lefts, lefts | is_missing]) if is_missing.any() else lefts


def allowed_falls(rules, y, weight, lefts, least_weight, direction, bounds, slack):
    """The fall in loss for each cut that keeps the rules by a margin of `slack`, which may be negative."""
    counts, sides = lefts.sum(1), np.stack([lefts * weight, ~lefts * weight])
    is_allowed = np.minimum(counts, len(weight) - counts) >= rules.min_leaf_rows
    is_allowed &= (sides.sum(2) >= least_weight * (1 + slack)).all(0)
    if rules.criterion == Criterion.POISSON:
        is_allowed &= (sides @ y[y.any(1)].T > 0).all((0, 2))
    if not is_allowed.any():
        return np.zeros(0)
    (left, left_loss), (right, right_loss) = (measure(rules, y, side[is_allowed]) for side in sides)
    falls = measure(rules, y, weight[None])[1] - left_loss - right_loss
    if not direction:
        return falls
    left, right, margin = left[:, -1], right[:, -1], slack * np.ptp(y)
    is_within = (np.minimum(left, right) >= bounds[0] + margin) & (
        np.maximum(left, right) <= bounds[1] - margin
    )
    return falls[is_within & ((right - left) * direction >= margin)]


def bounds_of(rules, y, weight, nodes):
    """A constrained split parts its children's values at their midpoint."""
    bounds = {(): (-np.inf, np.inf)}
    for path, node in nodes.items():
        if node.column < 0:
            continue
        (lower, upper), children = bounds[path], [(*path, 0), (*path, 1)]
        bounds |= dict.fromkeys(children, bounds[path])
        if rules.monotonic is not None and (direction := rules.monotonic[node.column]):
            rows = [nodes[child].rows for child in children]
            middle = np.mean([measure(rules, y[:, r], weight[None, r])[0][0, -1] for r in rows])
            middle = np.clip(middle, lower, upper)
            bounds |= zip(children[::direction], [(lower, middle), (middle, upper)], strict=True)
    return bounds


def bounded_values(rules, y, weight, rows, bounds):
    """A node's values and its loss."""
    (values,), (loss,) = measure(rules, y[:, rows], weight[None, rows])
    if rules.monotonic is not None:
        last = np.clip(values[-1], *bounds)
        values = np.array([1 - last, last])[-len(values) :]
    return values, loss


def best_first(nodes, losses, max_leaves):
    """The paths that are left of a full tree."""
    kept, waiting = {()}, {()}
    while len(kept) < 2 * max_leaves - 1 and (waiting := {p for p in waiting if nodes[p].column >= 0}):
        path = max(waiting, key=lambda p: losses[p] - losses[*p, 0] - losses[*p, 1])
        kept |= {(*path, 0), (*path, 1)}
        waiting ^= {path, (*path, 0), (*path, 1)}
    return kept


def least_cost(nodes, costs):
    """Of any subtree, when each leaf has its cost."""
    least = {}
    for path in reversed(nodes):
        is_leaf = nodes[path].column < 0
        least[path] = costs[path] if is_leaf else min(costs[path], least[*path, 0] + least[*path, 1])
    return least[()]
