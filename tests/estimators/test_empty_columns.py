"""Very wide sparse tables, whose empty columns the trees grow without."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastboost

WIDTH = 2**17
PLACES = np.array([3, 70, 9_000, 65_536, 100_001, WIDTH - 1])


def tables():
    """A narrow table, the same columns spread over a wide one, and labels."""
    rng = np.random.default_rng(0)
    narrow = sparse.coo_array(
        rng.standard_normal((200, len(PLACES))) * (rng.random((200, len(PLACES))) < 0.5)
    )
    wide = sparse.csr_array((narrow.data, (narrow.row, PLACES[narrow.col])), shape=(200, WIDTH))
    return narrow.tocsr(), wide, (narrow @ np.arange(len(PLACES)) + rng.standard_normal(200) > 0).astype(int)


@pytest.mark.parametrize(
    "name",
    [
        *("DecisionTreeClassifier", "ExtraTreesRegressor", "RandomForestRegressor", "BaggingClassifier"),
        *("GradientBoostingClassifier", "AdaBoostRegressor"),
    ],
)
def test_the_model_is_that_of_the_filled_columns(name):
    narrow, wide, y = tables()
    expected, model = (getattr(fastboost, name)(random_state=0).fit(X, y) for X in (narrow, wide))
    assert_array_equal(model.predict(wide), expected.predict(narrow))
    assert_allclose(model.feature_importances_[PLACES], expected.feature_importances_)


def test_shares_and_constraints_follow_their_columns():
    (narrow, wide, y), directions = tables(), np.zeros(WIDTH, int)
    directions[PLACES[-1]] = -1
    expected, model = (
        fastboost.RandomForestRegressor(5, max_features=0.5, monotonic_cst=cst, random_state=0).fit(X, y)
        for X, cst in [(narrow, directions[PLACES]), (wide, directions)]
    )
    assert_array_equal(model.predict(wide), expected.predict(narrow))


def test_a_row_of_no_weight_fills_no_column():
    _, wide, y = tables()
    more = sparse.vstack([wide, np.ones((1, WIDTH))], "csr")
    tree = fastboost.ExtraTreeClassifier(random_state=0)
    expected = tree.fit(wide, y).apply(wide)
    assert_array_equal(tree.fit(more, [*y, 0], [1] * len(y) + [0]).apply(wide), expected)


def test_a_bag_draws_among_all_columns():
    _, wide, y = tables()
    bag = fastboost.BaggingClassifier(n_estimators=3, max_features=0.5, random_state=0).fit(wide, y)
    used = np.flatnonzero(bag.feature_importances_)
    assert len(used) and set(used) <= set(PLACES) & set(np.concatenate(bag.estimators_features_))


def test_no_column_is_filled():
    X = sparse.csr_array((4, WIDTH))
    assert fastboost.DecisionTreeRegressor().fit(X, [1, 2, 3, 6]).predict(X).tolist() == [3] * 4


def test_infinity_is_named_by_its_own_column():
    _, wide, y = tables()
    wide.data[np.flatnonzero(wide.indices == 9_000)[0]] = np.inf
    with pytest.raises(ValueError, match="infinity, in column 9000"):
        fastboost.DecisionTreeClassifier().fit(wide, y)
