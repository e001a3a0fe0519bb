"""What must never change the rank grower's trees, down to their last bit."""

import hashlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference_trees import read_tree
from tree_cases import TARGETS, TASKS, WEIGHTS, contents, cut_at_random, plain_case, random_case

from fastboost_kernels.growing import Bags, Search


def cases(task, sizes=(1, 30, 200, 2500), **options):
    rng = np.random.default_rng([*task.encode(), len(options)])
    return [cut_at_random(rng, random_case(rng, task, n_rows, **options)) for n_rows in sizes]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("fills_in", [False, True])
def test_sparse_or_dense(monkeypatch, task, fills_in):
    monkeypatch.setattr("fastboost_kernels.cpu.well_filled._FULL_SHARE", 10**6 * fills_in)
    for case in cases(task, has_levels=False):
        assert contents(case._replace(is_sparse=True).grow()) == contents(
            case._replace(is_sparse=False).grow()
        )


@pytest.mark.parametrize("seed", range(24))
def test_sums_by_subtraction(seed):
    """Dense columns of few values have tallies in a large regression, and sparse ones never do."""
    rng = np.random.default_rng(seed)
    columns, task = ["holed_steps", "holed_steps", "steps", "flag", "holed"], list(TASKS)[seed % 3 == 2]
    case = plain_case(rng, task, 6000, columns, rng.choice(list(WEIGHTS)), rng.choice(list(TARGETS)))
    case = cut_at_random(rng, case._replace(bags=Bags(np.arange(seed % 5 + 1), seed % 2 * 6000))).with_rules(
        search=Search(rng.integers(3)),
        min_leaf_rows=int(rng.choice([1, 20])),
        monotonic=rng.integers(-1, 2, 5) if seed % 3 == 1 else None,
    )
    assert contents(case.grow(2)) == contents(case._replace(is_sparse=True).grow())


@pytest.mark.parametrize("task", TASKS)
def test_a_crew_on_one_tree(task):
    for case in cases(task, [6000, 6000]):
        assert contents(case.grow(3)) == contents(case.grow())


@pytest.mark.parametrize("task", TASKS)
def test_a_tree_depends_on_its_own_seed_alone(task):
    """Not on the thread that grew it, or on what that thread grew before."""
    (case,) = cases(task, [500])
    seeds = np.arange(12)
    case = case._replace(bags=Bags(seeds, 400))
    forest, last = case.grow(), case._replace(bags=Bags(seeds[-1:], 400)).grow()
    assert forest.nodes[forest.tree_start[-2] :].tobytes() == last.nodes.tobytes()
    assert contents(case.grow(3)) == contents(forest)


@pytest.mark.parametrize("search", Search)
@pytest.mark.parametrize("task", TASKS)
def test_whole_weights_or_repeated_rows(task, search):
    rng = np.random.default_rng([search, *task.encode()])
    columns = ["normal", "holed", "steps", "mostly_zero", 6]
    case = plain_case(
        rng, task, 300, columns[: rng.choice([4, 5])], "whole", rng.choice(["plain", "outliers"])
    )
    case = case._replace(bags=Bags(case.bags.seeds, rng.choice([0, 500]).item()))
    case = case.with_rules(search=search, max_features=3, min_leaf_share=rng.choice([0, 0.01]))
    rows = np.arange(300).repeat(case.weight.astype(int))
    repeated = case._replace(X=case.X[rows], y=case.y[:, rows], weight=None)
    one, other = (read_tree(fit.grow(), 0, case.X, case.weight) for fit in (case, repeated))
    assert one.keys() == other.keys()
    for path, node in one.items():
        assert (node.column, node.missing_left) == (other[path].column, other[path].missing_left)
        assert_array_equal(node.rows, other[path].rows)
        if node.column < 0 or not case.n_levels[node.column]:
            assert node.threshold == pytest.approx(other[path].threshold, rel=1e-12)


@pytest.mark.parametrize("task", ["squared", "squared_outputs", "poisson", "absolute"])
@pytest.mark.parametrize("power", [-900, 900])
def test_the_targets_scale(task, power):
    case = plain_case(np.random.default_rng(0), task, 200)
    plain, scaled = case.grow().nodes, case._replace(y=case.y * 2.0**power).grow().nodes
    assert_array_equal(scaled["column"], plain["column"])
    assert_array_equal(scaled["number"], plain["number"] * np.where(plain["column"] < 0, 2.0**power, 1))


def digests():
    for task in TASKS:
        parts = [contents(case.grow()) for case in cases(task, [2, 9, 30, 70, 200, 700, 2500])]
        yield f"{task}:{hashlib.sha256(b''.join(data for part in parts for _, data in part)).hexdigest()}"
