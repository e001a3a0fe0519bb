"""A collection takes nothing from a fitted model, as early Python 3.13 did from a shared `__dict__`."""

import gc
from types import SimpleNamespace

from families import answers, families
from numpy.testing import assert_equal

from fastboost.fitting import drafted


def test_a_draft_that_dies_in_a_cycle_leaves_its_attributes():
    class Model: ...

    with drafted(model := Model()) as draft:
        draft.part = SimpleNamespace(value=1)
        cycle = [draft]
        cycle.append(cycle)
    del draft, cycle
    gc.collect()
    assert vars(model.part) == {"value": 1}


@families()
def test_a_collection_after_a_fit_changes_no_answer(family):
    X = family.data()[0]
    gc.disable()
    try:
        expected = answers(model := family.fitted(), X)
    finally:
        gc.enable()
    gc.collect()
    assert_equal(answers(model, X), expected)
