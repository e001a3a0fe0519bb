"""The grower on value ranks, and the boosters on it, give the CPU's bits."""

import numpy as np
import pytest
from test_stagewise_kernels import FITS, N_ROUNDS, jobs, rows_of
from tree_cases import TASKS, contents, cut_at_random, plain_case, random_case

from fastboost_kernels.boosting import Loss, LossKind, Rows
from fastboost_kernels.cpu.ranks.adaboost import adaboost
from fastboost_kernels.cpu.ranks.booster import StageBooster
from fastboost_kernels.cuda.ranks.state import SHARED_HEAD, SMALL_ROWS
from fastboost_kernels.growing import Bags, InfiniteValueError, Search
from fastboost_kernels.stagewise import Stages
from fastboost_kernels.tables import matrix_table


@pytest.fixture(autouse=True)
def _small_teams(cuda, monkeypatch):
    """So that a few hundred rows are shared among blocks."""
    monkeypatch.setattr(cuda.ranks.task, "BLOCK_VALUES", 1)
    monkeypatch.setattr(cuda.ranks.task, "FEWEST_BLOCK_ROWS", 150)


def assert_same_trees(cuda, case):
    case = case._replace(is_sparse=False)
    grown, expected = (
        cuda.ranks.grower.Grower(rows_of(case), case.n_levels, 1).grow(case.rules, case.bags),
        case.grow(),
    )
    assert grown.nodes.tolist() == expected.nodes.tolist()
    assert contents(grown) == contents(expected)
    assert [np.shape(part) for part in grown] == [np.shape(part) for part in expected]


def sized_for(cuda, case):
    """Emulation is slow, so there large trees are shallow."""
    if cuda.xp.__name__ == "cupy" or len(case.X) < 100:
        return case
    return case.with_rules(max_depth=min(case.rules.max_depth or 3, 3))


@pytest.mark.parametrize("n_rows", [1, 2, 40, 700])
@pytest.mark.parametrize("task", TASKS)
def test_any_tree(cuda, task, n_rows):
    rng = np.random.default_rng([n_rows, *task.encode()])
    assert_same_trees(cuda, sized_for(cuda, cut_at_random(rng, random_case(rng, task, n_rows))))


@pytest.mark.parametrize("search", Search)
@pytest.mark.parametrize("task", ["squared", "binary_gini", "many_gini"])
def test_buckets_and_many_levels(cuda, task, search):
    rng = np.random.default_rng([search, *task.encode()])
    case = plain_case(
        rng, task, 1500, ["normal", "holed", 40, 3000][: 2 + search % 3], rng.choice(["none", "fractional"])
    )
    assert_same_trees(cuda, sized_for(cuda, case.with_rules(search=search)))


@pytest.mark.parametrize("task", ["squared", "gini"])
@pytest.mark.parametrize("rule", [{}, {"max_leaves": 5}, {"ccp_alpha": 0.01}, {"prunes_out_of_bag": True}])
def test_a_forest_in_batches_that_outgrow_their_pool(cuda, monkeypatch, task, rule):
    monkeypatch.setattr(cuda.ranks.task, "_BATCH_POSITIONS", 900)
    make_pool = cuda.ranks.task.make_pool
    monkeypatch.setattr(cuda.ranks.task, "make_pool", lambda task, _: make_pool(task, 100))
    case = plain_case(np.random.default_rng(0), task, 300, ["normal", "holed", 9], "fractional")
    case = case.with_rules(search=Search.COARSE, max_features=2, n_points=4 * (task == "squared"), **rule)
    assert_same_trees(cuda, sized_for(cuda, case._replace(bags=Bags(np.arange(5), 300))))


@pytest.fixture
def _many_blocks(cuda, monkeypatch):
    """More than a warp has lanes, as a real GPU has. The compiled kernels are kept."""
    gpu, function = cuda.launch.current_gpu(), cuda.launch._function
    if cuda.xp.__name__ != "cupy":
        monkeypatch.setattr(cuda.launch, "_describe", lambda _: gpu._replace(n_processors=35))
        monkeypatch.setattr(cuda.launch, "_function", lambda _, name: function(gpu, name))
    monkeypatch.setattr(cuda.ranks.task, "FEWEST_BLOCK_ROWS", 1)


@pytest.mark.usefixtures("_many_blocks")
@pytest.mark.parametrize(("task", "search"), [("squared", Search.FINE), ("many_gini", Search.COARSE)])
def test_many_blocks_share_a_node(cuda, task, search):
    case = plain_case(np.random.default_rng(0), task, 2240, ["normal", "holed"], "fractional")
    assert_same_trees(cuda, case.with_rules(search=search, max_depth=1))


@pytest.mark.parametrize("search", [Search.EXACT, Search.FINE])
def test_little_shared_memory_and_scratch_for_two_columns(cuda, monkeypatch, search):
    warps_room = cuda.ranks.task.team_threads(cuda.launch.current_gpu()) // 32 * 8 * SMALL_ROWS
    monkeypatch.setattr(cuda.ranks.task, "_MOST_SHARED_BYTES", SHARED_HEAD + warps_room)
    monkeypatch.setattr(cuda.ranks.task, "_SCRATCH_WORDS", 2 * 1398)
    case = plain_case(np.random.default_rng(0), "many_gini", 1398, ["normal", "steps", "holed"])
    assert_same_trees(cuda, sized_for(cuda, case.with_rules(search=search)))


def test_wide_tables_grow_in_smaller_batches(cuda, monkeypatch, launched):
    monkeypatch.setattr(cuda.ranks.task, "_BATCH_VALUES", 2 * 10 * 4)
    case = plain_case(np.random.default_rng(0), "squared", 10, ["normal"] * 4)
    assert_same_trees(cuda, case._replace(bags=Bags(np.arange(6), 10)))
    assert launched.count("ranks/grower.grow") == 3


def test_a_node_draws_on_through_many_constant_columns(cuda):
    case = plain_case(np.random.default_rng(0), "squared", 12, ["constant"] * 98 + ["normal"] * 2)
    assert_same_trees(cuda, case.with_rules(max_features=3))


def test_columns_ranked_one_at_a_time(cuda, monkeypatch):
    monkeypatch.setattr(cuda.ranks.ranking, "_SORTED_AT_ONCE", 1)
    assert_same_trees(cuda, plain_case(np.random.default_rng(0), "squared", 30, ["holed", 5, "adjacent"]))


def test_an_infinite_value_names_its_column(cuda):
    case = plain_case(np.random.default_rng(0), "squared", 30)
    case.X[7, 1:] = -np.inf
    with pytest.raises(InfiniteValueError) as error:
        cuda.ranks.grower.Grower(rows_of(case), case.n_levels, 1).grow(case.rules, case.bags)
    assert error.value.column == 1


def boosted(new_booster, job):
    booster = new_booster(job, 1)
    before, rounds = booster.loss(), [booster.boost(n_rounds) for n_rounds in (1, N_ROUNDS - 2)]
    losses = np.vstack([before, *(part.losses for part in rounds), booster.loss()])
    return np.nan_to_num(losses, nan=-1).tolist(), [
        contents(part) for part in (*booster.grown, rounds[1].forest)
    ]


def adaboosted(run, case, reweighting):
    packed, verdicts = run(rows_of(case), case.n_levels, case.rules, reweighting, np.arange(N_ROUNDS), 1)
    return np.array(verdicts).tolist(), contents(packed)


def assert_same_rounds(cuda, case, rest):
    case = case._replace(is_sparse=False)
    if isinstance(rest, dict):
        job = Stages(rows_of(case), n_levels=case.n_levels, rules=case.rules, **rest)
        assert boosted(cuda.ranks.booster.StageBooster, job) == boosted(StageBooster, job)
    else:
        assert adaboosted(cuda.ranks.adaboost.adaboost, case, rest) == adaboosted(adaboost, case, rest)


@pytest.mark.parametrize("fit", FITS)
def test_any_boosting(cuda, fit):
    for case, rest in jobs(fit, (1, 33, 400)):
        assert_same_rounds(cuda, case.with_rules(max_depth=min(case.rules.max_depth, 2)), rest)


def test_a_subsample_and_losses_of_many_blocks(cuda):
    case = plain_case(np.random.default_rng(0), "squared", 5000, ["steps"], "fractional")
    rest = {"n_training": 4500, "n_in_bag": 3000, "loss": Loss(LossKind.SQUARED), "scores": np.zeros((1, 1))}
    assert_same_rounds(cuda, case.with_rules(max_depth=1, search=Search.FINE), rest)


def test_a_wild_gradient(cuda):
    case = plain_case(np.random.default_rng(0), "squared", 9)
    job = Stages(rows_of(case), 9, case.n_levels, Loss(LossKind.SQUARED), case.rules, np.full((1, 1), 1e200))
    with pytest.raises(FloatingPointError, match="beyond 1e150"):
        cuda.ranks.booster.StageBooster(job, 1).boost(1)


def test_some_rows_of_device_arrays(cuda):
    case = plain_case(np.random.default_rng(0), "gini", 60, weights="whole")
    index = np.arange(0, 60, 2, dtype=np.int32)
    kept = case._replace(X=case.X[index], y=case.y[:, index].copy(), weight=case.weight[index])
    X, index, y, weight = map(cuda.xp.asarray, (case.X, index, kept.y, kept.weight))
    grower = cuda.ranks.grower.Grower(Rows(matrix_table(X), index, y, weight), case.n_levels, 1)
    assert contents(grower.grow(case.rules, case.bags)) == contents(kept.grow())
