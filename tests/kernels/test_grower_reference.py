"""The grower on value ranks, node by node against the reference."""

import numpy as np
import pytest
import reference_trees as reference
from numpy.testing import assert_allclose
from tree_cases import MONOTONIC_TASKS, TASKS, WEIGHTS, plain_case, random_case

from fastboost_kernels.forest import offsets
from fastboost_kernels.growing import Bags, Search
from fastboost_kernels.packed import Criterion
from fastboost_kernels.rules import CATEGORY_SMOOTHING

SLACK = 1e-5  # the search sees 20 bits or more of a node's targets


def rounding_of(rules, y, weight):
    """The error in a loss, where light rows are lost among heavy ones."""
    scale = 1 if rules.n_classes else y.max() if rules.criterion == Criterion.POISSON else np.ptp(y, 1).max()
    return 1e-10 * weight.sum() * scale ** (1 + (rules.criterion == Criterion.SQUARED))


def check_points(case, packed, row, y, weight, is_whole):
    start, n_points = offsets(packed.n_points), case.rules.n_points
    points = packed.targets[packed.points[start[row] : start[row + 1]]]
    if is_whole and weight.sum() <= n_points:
        assert points.tolist() == sorted(y.repeat(weight.astype(int)))
        return
    steps, shares = np.arange(n_points) / n_points, weight / weight.sum()
    assert np.isin(points, y).all()
    assert ((y < points[:, None]) @ shares <= steps + 1 / n_points + 1e-9).all()
    assert ((y <= points[:, None]) @ shares >= steps - 1e-9).all()


def check_values(case, packed, weight, nodes, is_whole):
    rules, is_leaf = case.rules, packed.nodes["column"] < 0
    bounds, leaves_before = reference.bounds_of(rules, case.y, weight, nodes), offsets(is_leaf)
    for path, node in nodes.items():
        y, w = case.y[:, node.rows], weight[node.rows]
        values, loss = reference.bounded_values(rules, case.y, weight, node.rows, bounds[path])
        number, column, link = packed.nodes[node.place].item()
        if column < 0:
            assert -column == len(node.rows)
            assert packed.weight[leaves_before[node.place]] == pytest.approx(w.sum(), rel=1e-12, abs=0)
            impurity, *found = [*packed.details[link], number] if link >= 0 else [0, number]
            if link < 0 and rules.n_classes:
                assert values[~link] == pytest.approx(1)
            if link >= 0 and packed.has_vectors:
                assert found.pop() == found[-1]
            if link >= 0 and rules.n_points:
                check_points(case, packed, link, y[0], w, is_whole)
        elif rules.criterion == Criterion.ABSOLUTE or rules.monotonic is not None:
            impurity, *found = packed.inner[node.place - leaves_before[node.place]]
        else:
            continue
        assert_allclose(
            found, values[-len(found) :], rtol=1e-11, atol=1e-13 * max(abs(y).max(), len(rules.n_classes))
        )
        assert abs(impurity * w.sum() - loss) <= 1e-9 * abs(loss) + rounding_of(rules, y, w)


def check_threshold(case, node, goes_left, weight, shares):
    x = case.X[node.rows, node.column]
    if case.n_levels[node.column]:
        assert weight[goes_left].sum() <= weight.sum() / 2 * (1 + SLACK)
    elif case.rules.search == Search.RANDOM:
        assert node.threshold in [reference.random_threshold(x, share) for share in shares]
    else:
        low, high = np.nanmax(x[goes_left]), np.fmin.reduce(x[~goes_left], initial=np.inf)
        assert node.threshold == ((low + high) / 2 if (low + high) / 2 < high or high == np.inf else low)
    excess = 2 * weight[goes_left].sum() / weight.sum() - 1
    if not np.isnan(x).any() and abs(excess) > SLACK:
        assert node.missing_left == (excess > 0)


def check_split(case, weight, nodes, path, bounds, is_whole):
    """No cut on offer is better than the node's; or, in a leaf, good enough."""
    rules, node = case.rules, nodes[path]
    y, w, n_rows = case.y[:, node.rows], weight[node.rows], len(node.rows)
    if n_rows < rules.min_split_rows or len(path) == rules.max_depth or (y == y[:, :1]).all():
        assert node.column < 0
        return

    def falls(column, lefts, slack):
        direction = 0 if rules.monotonic is None else rules.monotonic[column]
        least_weight = rules.min_leaf_share * weight.sum()
        return reference.allowed_falls(rules, y, w, lefts, least_weight, direction, bounds, slack)

    search = Search.EXACT if rules.criterion == Criterion.ABSOLUTE else rules.search
    search = Search.RANDOM if rules.search == Search.RANDOM else search
    columns = range(case.X.shape[1]) if case.bags.columns is None else case.bags.columns[0]
    drawn = list(reference.drawn_columns(case.bags.seeds[0], path, columns))
    best, n_drawn, may_have_stopped = -np.inf, 0, False
    for column, share in drawn:
        if n_drawn >= (rules.max_features or len(drawn)) and may_have_stopped:
            break
        n_drawn, x = n_drawn + 1, case.X[node.rows, column]
        if case.n_levels[column] and len(np.unique(x)) > 2:
            may_have_stopped = True
            continue
        size = int(w.sum()) if is_whole else n_rows
        lefts = reference.offered_cuts(search, case.X[:, column], node.rows, size, share)
        may_have_stopped |= len(falls(column, lefts, -SLACK)) > 0
        best = max(best, falls(column, lefts, SLACK).max(initial=-np.inf))
    error = SLACK * abs(reference.measure(rules, y, w[None])[1][0]) + rounding_of(rules, y, w)
    least_fall = rules.min_impurity_decrease * weight.sum()
    if node.column < 0:
        assert best < least_fall + error if least_fall else best == -np.inf
        return
    goes_left = np.isin(node.rows, nodes[*path, 0].rows)
    (fall,) = falls(node.column, goes_left[None], -SLACK)
    assert fall >= max(best, least_fall) - error
    shares = [
        share for column, share in drawn[: n_drawn if best > -np.inf else None] if column == node.column
    ]
    assert shares
    check_threshold(case, node, goes_left, w, shares)


def check_tree(case):
    packed, weight = case.grow(), case.weight_in(0)
    nodes = reference.read_tree(packed, 0, case.X, weight)
    is_whole = (weight == np.rint(weight)).all() and weight.sum() < 2**30
    check_values(case, packed, weight, nodes, is_whole)
    for path, bounds in reference.bounds_of(case.rules, case.y, weight, nodes).items():
        check_split(case, weight, nodes, path, bounds, is_whole)
    return packed, nodes


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("task", TASKS)
def test_random_fits(task, weights):
    rng = np.random.default_rng([*f"{task} {weights}".encode()])
    for n_rows in rng.integers(1, 4), 20, 70:
        check_tree(random_case(rng, task, int(n_rows), weights))


@pytest.mark.parametrize("search", Search)
@pytest.mark.parametrize("task", ["squared", "poisson", "binary_gini", "gini", "entropy_outputs"])
def test_large_nodes(task, search):
    rng = np.random.default_rng([search, *task.encode()])
    case = plain_case(rng, task, 400, weights=rng.choice(["none", "heavy", "fractional"]))
    assert len(check_tree(case.with_rules(search=search, max_depth=2))[1]) > 3


@pytest.mark.parametrize("search", [Search.COARSE, Search.FINE])
def test_a_step_inside_a_bucket_is_found(search):
    case = plain_case(np.random.default_rng(0), "squared", 70_000, ["normal"])
    packed = case._replace(y=1.0 * (case.X.T > 0.3)).with_rules(search=search).grow()
    assert packed.nodes["number"][1:].tolist() == [0, 1]


@pytest.mark.parametrize("task", TASKS)
def test_one_class_or_one_target_is_a_leaf(task):
    case = plain_case(np.random.default_rng(0), task, 50)
    assert len(check_tree(case._replace(y=np.zeros_like(case.y)))[1]) == 1


@pytest.mark.parametrize("n_levels", [3, 40, 900])
@pytest.mark.parametrize("task", ["squared", "binary_gini", "binary_entropy", "poisson", "absolute"])
def test_levels_are_cut_in_the_order_of_their_smoothed_means(task, n_levels):
    case = plain_case(np.random.default_rng(n_levels), task, 700, [n_levels], "fractional")
    nodes, (y,), weight = check_tree(case.with_rules(max_depth=1))[1], case.y, case.weight
    ids = np.unique(case.X[:, 0], return_inverse=True)[1]
    excess = np.bincount(ids, weight * (y - np.average(y, weights=weight)))
    pulls = (excess / (np.bincount(ids, weight) + CATEGORY_SMOOTHING * weight.mean()))[ids]
    lefts = np.vstack([pulls <= np.unique(pulls)[:-1, None], np.isin(range(700), nodes[0,].rows)])
    *offered, chosen = reference.allowed_falls(case.rules, case.y, weight, lefts, 0, 0, None, 0)
    assert chosen == pytest.approx(max(offered), rel=SLACK, abs=0)


@pytest.mark.parametrize("direction", [-1, 1])
@pytest.mark.parametrize("task", MONOTONIC_TASKS)
def test_constrained_splits_keep_their_children_within_bounds(task, direction):
    case = plain_case(np.random.default_rng(1), task, 150, ["normal"] * 6)
    assert len(check_tree(case.with_rules(monotonic=np.full(6, direction)))[1]) > 5


def test_equal_fractional_weights_leave_medians_alone():
    case = plain_case(np.random.default_rng(0), "absolute", 200).with_rules(min_split_rows=201)
    assert case._replace(weight=np.full(200, 0.1)).grow().nodes["number"] == pytest.approx(np.median(case.y))


@pytest.mark.parametrize("weights", ["none", "whole", "fractional"])
def test_medians_that_tie_do_not_grow_a_chain(weights):
    rng = np.random.default_rng(0)
    case = plain_case(rng, "absolute", 2000, ["normal"] * 2, weights)
    case = case._replace(y=case.y * (rng.random(2000) < 0.15))
    assert max(map(len, reference.read_tree(case.grow(), 0, case.X, case.weight_in(0)))) < 50


def full_tree(case):
    """Its nodes, and each one's values and loss."""
    weight = case.weight_in(0)
    nodes = reference.read_tree(case.grow(), 0, case.X, weight)
    bounds = reference.bounds_of(case.rules, case.y, weight, nodes)
    found = {
        p: reference.bounded_values(case.rules, case.y, weight, n.rows, bounds[p]) for p, n in nodes.items()
    }
    return nodes, {p: values for p, (values, _) in found.items()}, {p: loss for p, (_, loss) in found.items()}


def cut_back(case, nodes, **rules):
    """The nodes that these rules leave, which must be the full tree's, and the leaves among them."""
    case, weight = case.with_rules(**rules), case.weight_in(0)
    packed = case.grow()
    kept = reference.read_tree(packed, 0, case.X, weight)
    check_values(case, packed, weight, kept, (weight == np.rint(weight)).all())
    assert all(np.array_equal(node.rows, nodes[path].rows) for path, node in kept.items())
    return set(kept), [path for path, node in kept.items() if node.column < 0]


def prunable_case(task, variant):
    rng = np.random.default_rng([*f"{task} {variant}".encode()])
    columns = ["normal", "holed", 12 if variant == "levels" else "mostly_zero"]
    case = plain_case(rng, task, 120, columns, "fractional")._replace(is_sparse=variant == "sparse")
    return case.with_rules(
        search=Search.RANDOM if variant == "random" else Search.EXACT,
        max_features=2,
        monotonic=np.array([1, -1, 0]) if variant == "monotonic" else None,
    )


PRUNABLE = [
    *((task, variant) for task in TASKS for variant in ["sparse", "random", "levels"]),
    *((task, "monotonic") for task in MONOTONIC_TASKS),
]


@pytest.mark.parametrize(("task", "variant"), PRUNABLE)
def test_best_first_and_cost_complexity(task, variant):
    case = prunable_case(task, variant)
    nodes, _, losses = full_tree(case)
    for max_leaves in 2, 9, 500:
        assert cut_back(case, nodes, max_leaves=max_leaves)[0] == reference.best_first(
            nodes, losses, max_leaves
        )
    for price in losses[()] * np.array([0.003, 0.02, 1]):
        costs = {path: loss + price for path, loss in losses.items()}
        leaves = cut_back(case, nodes, ccp_alpha=price / case.weight.sum())[1]
        assert sum(map(costs.get, leaves)) <= reference.least_cost(nodes, costs) * (1 + SLACK)


@pytest.mark.parametrize(("task", "variant"), PRUNABLE)
def test_pruning_out_of_bag(task, variant):
    case = prunable_case(task, variant)
    case = case._replace(bags=Bags(case.bags.seeds, 80))
    nodes, values, _ = full_tree(case)
    classes = [y[:, None] == np.arange(n) for y, n in zip(case.y, case.rules.n_classes, strict=False)]
    truth = np.hstack(classes) if classes else case.y.T
    costs = {p: case.weight[n.unseen] @ ((truth[n.unseen] - values[p]) ** 2).sum(1) for p, n in nodes.items()}
    kept, leaves = cut_back(case, nodes, prunes_out_of_bag=True)
    assert sum(map(costs.get, leaves)) <= reference.least_cost(nodes, costs) * (1 + 1e-9)
    assert all(len(nodes[path].unseen) for path in kept - set(leaves))
