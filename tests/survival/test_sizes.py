"""Absurd sizes give the right answer or a clear error, and repeated calls keep nothing."""

import mmap
import warnings

import joblib
import numpy as np
import pytest
from families import FAMILIES, answers, families
from hardships import on_linux, under_memory_cap
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import is_classifier

pytestmark = [on_linux, pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")]
ABSURD, N_ROWS = (10**9, 10**30), 60
# A limit that the table cannot reach is no different from any other such.
LIMITS = "max_leaf_nodes max_depth min_samples_leaf min_samples_split n_iter_no_change leaf_size n_jobs"
# What is refused, and a word that the error must have.
REFUSED = {"max_bins": "max_bins", "n_neighbors": "n_neighbors", "cv": "splits", "holdout": "holdout"}
BOOSTERS = "classic", "logitboost", "l2boost", "linear_l2boost"  # they run for as long as they are asked to


@families()
def test_absurd_parameters(family):
    own, X = family.model.get_params(deep=False), family.data(N_ROWS)[0]
    limits = [name for name in LIMITS.split() if name in own]
    refused = {name: word for name, word in REFUSED.items() if name in own}
    if "n_estimators" in own and not any(family is FAMILIES[name] for name in BOOSTERS):
        refused["n_estimators"] = "at most 10,000,000 members"
    if family in (FAMILIES["voting"], FAMILIES["auto"]):  # one needs no folds, and one takes what it can
        del refused["cv"]
    expected = {name: answers(family.fitted(N_ROWS, **{name: 100}), X) for name in limits if name != "n_jobs"}
    expected["n_jobs"] = answers(family.fitted(N_ROWS), X)

    def try_them():
        for size in ABSURD:
            for name in limits:
                assert_equal(answers(family.fitted(N_ROWS, **{name: size}), X), expected[name], name)
            for name, word in refused.items():
                with pytest.raises(ValueError, match=word):
                    answers(family.fitted(N_ROWS, **{name: size}), X)

    with joblib.parallel_config("threading"):
        under_memory_cap(try_them)


@pytest.mark.parametrize(
    ("name", "rounds", "stopping"),
    [
        ("histogram", "max_iter", {"early_stopping": True}),
        ("classic", "n_estimators", {"n_iter_no_change": 3}),
    ],
)
def test_absurdly_many_rounds_stop_early(name, rounds, stopping):
    def fit(n_rounds):
        return FAMILIES[name].fitted(**{rounds: n_rounds}, **stopping).predict(FAMILIES[name].data()[0])

    expected = fit(10_000)
    assert_equal(under_memory_cap(lambda: [fit(size) for size in ABSURD]), [expected] * 2)


@families(lambda family: is_classifier(family.model))
def test_a_class_for_every_row(family):
    X = family.table(100_000)[0]

    def fit():
        with warnings.catch_warnings(action="ignore"):  # that so many classes look like amounts
            return family.made().fit(X, np.arange(len(X)))

    def try_it():
        if family is FAMILIES["neighbours"]:
            assert_equal(fit().set_params(n_neighbors=1).predict(X[:2000]), np.arange(2000))
        else:
            with pytest.raises(ValueError, match="100,000 classes, but trees take at most 65,535"):
                fit()

    family.fitted().predict(X[:2000])
    under_memory_cap(try_it)


@families()
def test_too_many_rows_are_refused_before_any_is_read(family):
    X, y = (np.broadcast_to(part[:1], (2**31, *part.shape[1:])) for part in family.data())

    def try_it():
        with pytest.raises(ValueError, match="at most 2,147,483,647 rows"):
            family.made().fit(X, y)

    under_memory_cap(try_it)


@families()
@pytest.mark.parametrize("order", "CF")
def test_cells_more_than_2_to_the_32_apart(family, order):
    """The table is spread over a mapping that is hardly touched."""
    X, y = family.data(200)
    X = (20 * X + 128).astype(np.uint8, order)
    step = 2**33 // X.shape[order == "F"]
    memory = mmap.mmap(-1, 2**33 + X.size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    spread = np.ndarray(X.shape, np.uint8, memory, strides=(step, 1) if order == "C" else (1, step))
    spread[:] = X
    assert_equal(answers(family.made().fit(spread, y), spread), answers(family.made().fit(X, y), X))


# One takes no weights, and two pass them to scikit-learn's Ridge.
@families(lambda family: family not in map(FAMILIES.get, ["easy_ensemble", "stacking", "blending"]))
def test_weights_too_small_to_multiply(family):
    X, y = family.data(100)
    small, tiny = (
        family.made().fit(X, y, sample_weight=np.full(len(y), 2.0**-power)) for power in (501, 1070)
    )
    assert_allclose(tiny.predict(X), small.predict(X), atol=1e-9)
