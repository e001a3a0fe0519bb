"""Errors, Ctrl-C, and the bounds of the rank grower's arrays."""

import ctypes
import signal
import threading

import numpy as np
import pytest
from test_booster_safety import FencedNumPy
from tree_cases import TASKS, contents, cut_at_random, plain_case, random_case

from fastboost_kernels.cpu.ranks import excerpts, workers
from fastboost_kernels.growing import Bags, Search

UNDERHANG = 64  # bytes that may be read before an array


def fence_arrays(monkeypatch, at_end):
    """Every scratch array, with its margins, gets pages of its own between unreadable ones."""
    fenced = FencedNumPy(at_end)

    def furnish(record, **lengths):
        for name, n in lengths.items():
            if n:
                size = n * workers._item_size(type(record), name)
                memory = fenced.zeros(UNDERHANG + size + workers._MARGIN + 7 & -8, np.uint8)
                vars(record).setdefault("memory", []).append(memory)
                ctypes.Structure.__setattr__(record, f"{name}_address", memory.ctypes.data + UNDERHANG)

    monkeypatch.setattr(workers, "furnish", furnish)
    for module in "excerpts", "grower", "ranking", "sorting", "workers":
        monkeypatch.setattr(f"fastboost_kernels.cpu.ranks.{module}.np", fenced)


def awkward_cases(rng, task):
    yield from (cut_at_random(rng, random_case(rng, task, n_rows)) for n_rows in (1, 2, 33, 170, 5000))
    wide = plain_case(rng, task, 5, ["mostly_zero"] * 300)._replace(is_sparse=True)
    yield wide._replace(bags=Bags(np.arange(9), 3)).with_rules(prunes_out_of_bag=True)
    yield plain_case(rng, task, 600, [70_000, 300]).with_rules(search=Search.FINE)
    tall = plain_case(rng, task, 9000, ["holed"])
    yield tall._replace(bags=Bags(np.arange(2), 150)).with_rules(search=Search.FINE)
    if len(tall.rules.n_classes) == 1:
        tiny_classes = plain_case(rng, task, 150)._replace(y=np.arange(150.0)[None], is_sparse=True)
        yield tiny_classes.with_rules(n_classes=(150,), max_depth=4)


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("task", TASKS)
def test_kernels_stay_within_their_arrays(monkeypatch, task, at_end):
    """A fault here is a crash."""
    cases = list(awkward_cases(np.random.default_rng([at_end, *task.encode()]), task))
    expected = [contents(case.grow()) for case in cases]
    fence_arrays(monkeypatch, at_end)
    assert [contents(case.grow(2)) for case in cases] == expected


@pytest.mark.parametrize("search", Search)
@pytest.mark.parametrize("task", TASKS)
def test_excerpts_change_no_bit_and_stay_within_their_arrays(monkeypatch, task, search):
    rng = np.random.default_rng([search, *task.encode()])
    plain = plain_case(rng, task, 3000, ["normal", "holed", "steps", 6]).with_rules(search=search)
    widest_only = plain._replace(bags=plain.bags._replace(columns=np.array([[0, 1, 0, 1]], np.int32)))
    cases = [plain, widest_only, *(cut_at_random(rng, random_case(rng, task, n)) for n in (300, 2500))]
    cases = [case._replace(is_sparse=False) for case in cases]
    expected, taken = [contents(case.grow()) for case in cases], []
    monkeypatch.setattr(excerpts, "_SMALLEST_TABLE", 0)
    monkeypatch.setattr(excerpts, "_CACHED", 0)
    monkeypatch.setattr(workers, "add_excerpts", lambda *given: taken.append(excerpts.add_excerpts(*given)))
    excerpts.enter_excerpt.compile()  # while its NumPy is the real one
    fence_arrays(monkeypatch, at_end=True)
    assert [contents(case.grow(1 + search % 3)) for case in cases] == expected and taken


@pytest.mark.parametrize("weight", [0, 1e300])
def test_weights_of_no_sum_or_too_great_a_sum_are_refused(weight):
    case = plain_case(np.random.default_rng(0), "squared", 9)
    with pytest.raises(ValueError, match="weights must sum"):
        case._replace(bags=Bags(np.arange(2), weights_of=lambda _: np.full(9, weight))).grow()


@pytest.mark.parametrize(("n_trees", "n_threads"), [(1, 1), (1, 3), (4, 2)])
def test_ctrl_c_ends_a_tree_that_would_take_minutes(n_trees, n_threads):
    """Alternating classes come off one row at a time."""
    rng, x, threads = np.random.default_rng(0), np.arange(1e6), set(threading.enumerate())
    timer = threading.Timer(0.05, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])

    def weights_of(tree):
        if tree == 0:
            timer.start()
        return np.ones(len(x))

    bags = Bags(np.arange(n_trees), weights_of=weights_of)
    case = plain_case(rng, "binary_gini", 1, ["normal"])._replace(X=x[:, None], y=x[None] % 2, bags=bags)
    with pytest.raises(KeyboardInterrupt):
        case.grow(n_threads)
    timer.join()
    assert set(threading.enumerate()) <= threads
