import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from random_forests import random_rows
from reference_packed import from_scikit_learn, pack, random_packed, with_points
from reference_predict import predict_reference
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from fastboost_kernels.cpu.packed.paths import DecisionPaths, preorder, pruning_path
from fastboost_kernels.cpu.packed.predict import PackedPredictor
from fastboost_kernels.cpu.packed.unpack import column_gains, trees_of, unpack
from fastboost_kernels.packed import Criterion, join_packed
from fastboost_kernels.tables import matrix_table

NAMES = dict(zip(Criterion, ["squared_error", "poisson", "absolute_error", "gini", "entropy"], strict=True))


def fitted(criterion, n_classes=(), n_outputs=1, **parameters):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 4)).astype(np.float32), rng.exponential(size=(200, n_outputs))
    if n_classes:
        y = np.column_stack([rng.integers(n, size=200) for n in n_classes])
    model = (RandomForestClassifier if n_classes else RandomForestRegressor)(
        3, criterion=NAMES[criterion], max_depth=7, random_state=0, **parameters
    )
    model.fit(X, y.squeeze())
    return model, X, *from_scikit_learn([tree.tree_ for tree in model.estimators_])


@pytest.mark.parametrize(
    ("criterion", "n_classes", "n_outputs"),
    [(criterion, (), n) for criterion in list(Criterion)[:3] for n in (1, 2)]
    + [(criterion, n, len(n)) for criterion in list(Criterion)[3:] for n in [(2,), (4,), (2, 3)]],
)
def test_inner_nodes_are_scikit_learns(criterion, n_classes, n_outputs):
    model, _, expected, _ = fitted(criterion, n_classes, n_outputs)
    packed = pack(expected, criterion, n_classes, keeps_inner=criterion == Criterion.ABSOLUTE)
    found = unpack(packed)
    for ours, theirs in zip([*found.forest, *found[1:]], [*expected.forest, *expected[1:]], strict=True):
        assert_allclose(ours, theirs, atol=1e-10, strict=True)
    for gains, tree in zip(column_gains(packed, 4), model.estimators_, strict=True):
        assert_allclose(gains / gains.sum(), tree.feature_importances_)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_importances_ignore_the_scale_of_the_targets(factor, n_outputs):
    model, _, near, _ = fitted(Criterion.SQUARED, n_outputs=n_outputs)
    far = near._replace(forest=near.forest._replace(value=near.forest.value * factor))
    for gains, tree in zip(column_gains(pack(far, Criterion.SQUARED), 4), model.estimators_, strict=True):
        assert_allclose(gains / gains.sum(), tree.feature_importances_)


def test_a_large_offset_costs_no_precision():
    near = fitted(Criterion.SQUARED)[2]
    far = near._replace(forest=near.forest._replace(value=near.forest.value + 1e9))
    assert_allclose(unpack(pack(far, Criterion.SQUARED)).impurity, near.impurity, atol=1e-5)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), n_classes=st.sampled_from([(), (2,), (3,)]))
def test_unpacked_trees_predict_as_packed_ones(seed, n_classes):
    rng, n_levels = np.random.default_rng(seed), [0, 64, 704]
    packed, X = random_packed(rng, [30, 1, 9], n_levels, n_classes), random_rows(rng, 300, n_levels)
    X[:, 1:] %= n_levels[1:]
    sums = predict_reference(unpack(packed, n_levels).forest, X, np.zeros(packed.n_values))
    assert_allclose(sums / 3, PackedPredictor(packed, 3).predict(matrix_table(X), 1), atol=1e-15)


def test_slices_join_to_the_whole():
    rng = np.random.default_rng(0)
    packed = random_packed(rng, [30, 1, 9, 14], [0, 70])
    packed = with_points(rng, pack(unpack(packed), Criterion.ABSOLUTE, keeps_inner=True), 50, 4)
    slices = [trees_of(packed, *bounds) for bounds in [(0, 1), (1, 3), (3, 3), (3, 4)]]
    assert [len(each.weight) for each in slices] == [30, 10, 0, 14]
    assert [len(each.inner) for each in slices] == [29, 8, 0, 13]
    for found, expected in zip(join_packed(slices), packed, strict=True):
        assert_array_equal(found, expected)


def test_numbers_and_decision_paths_are_scikit_learns():
    model, X, unpacked, numbers = fitted(Criterion.GINI, (3,))
    packed = pack(unpacked, Criterion.GINI, (3,))
    assert_array_equal(preorder(packed), numbers)
    leaves = PackedPredictor(packed, 4).leaves(matrix_table(X), 1)
    indptr, indices = DecisionPaths(packed, preorder(packed)).to(leaves)
    paths = scipy.sparse.csr_array((np.ones(len(indices)), indices, indptr), (len(X), len(numbers)))
    assert paths.has_sorted_indices
    assert_array_equal(paths.toarray(), model.decision_path(X)[0].toarray())


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), n_rows=st.sampled_from([1, 2, 5, 40, 400]))
def test_the_pruning_path_is_scikit_learns(seed, n_rows):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(n_rows, 3)), rng.normal(size=n_rows), rng.random(n_rows) + 0.1
    model = DecisionTreeRegressor(random_state=0).fit(*data)
    expected = model.cost_complexity_pruning_path(*data)
    alphas, impurities = pruning_path(unpack(pack(from_scikit_learn([model.tree_])[0], Criterion.SQUARED)))
    assert_allclose(alphas, expected.ccp_alphas, atol=1e-13, strict=True)
    assert_allclose(impurities, expected.impurities, atol=1e-13, strict=True)
