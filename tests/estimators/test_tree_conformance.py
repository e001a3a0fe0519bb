"""Trees, forests and bagging keep scikit-learn's contract and work with its tools."""

import inspect
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

import fastboost

FAMILIES = "DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees", "Bagging"
KINDS = [getattr(fastboost, family + task) for family in FAMILIES for task in ("Classifier", "Regressor")]

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).astype(np.float32).astype(float)
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + RNG.normal(0, 0.2, 300)
LABELS = np.digitize(Y, [-0.5, 0.5])
WEIGHT = RNG.uniform(0.5, 2, 300)


def replaced(kind):
    return getattr(tree, kind.__name__, None) or getattr(ensemble, kind.__name__)


def small(kind, **params):
    if "n_estimators" in kind().get_params():
        params.setdefault("n_estimators", 5)
    return kind(random_state=0, **params)


def target_of(kind):
    return LABELS if kind.__name__.endswith("Classifier") else Y


def expected_failures(estimator):
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "max_samples=None draws as many rows as there are, whatever they weigh"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@estimator_checks.parametrize_with_checks(list(map(small, KINDS)), expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_names_and_parameters_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, small(kind))
    estimator_checks.check_param_validation(kind.__name__, small(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_signature_and_attributes_extend_scikit_learns(kind):
    added = {"n_jobs": None, "device": "auto", "categorical_features": "from_dtype"}
    if hasattr(replaced(kind), "apply") and hasattr(replaced(kind), "estimators_samples_"):
        added |= {"oob_pruning": False, "oob_importance": False}
    assert issubclass(kind, replaced(kind))
    assert kind().get_params() == replaced(kind)().get_params() | added
    assert all(f"\n{name} : " in inspect.getdoc(kind) for name in kind().get_params())
    ours, theirs = (small(one).fit(X, target_of(kind)) for one in (kind, replaced(kind)))
    assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize(
    ("name", "y", "params"),
    [
        ("Regressor", Y, {}),
        ("Regressor", Y, {"max_depth": None, "max_leaf_nodes": 7}),
        ("Regressor", Y, {"min_samples_split": 0.3, "min_weight_fraction_leaf": 0.1}),
        ("Regressor", Y, {"min_impurity_decrease": 0.02}),
        ("Regressor", Y, {"ccp_alpha": 0.03}),
        ("Regressor", Y, {"monotonic_cst": [1, 0, -1, 0]}),
        ("Regressor", np.exp(Y), {"criterion": "poisson"}),
        ("Regressor", np.column_stack([Y, X[:, 3]]), {}),
        ("Classifier", LABELS, {"max_depth": 2}),
        ("Classifier", LABELS, {"criterion": "log_loss", "max_depth": 2, "class_weight": "balanced"}),
        ("Classifier", LABELS > 0, {"max_depth": 2, "monotonic_cst": [1, 0, 0, 0]}),
        ("Classifier", np.column_stack([LABELS, Y > 1]), {"class_weight": [{0: 2.5}, {1: 3.1}]}),
    ],
)
def test_same_tree_as_scikit_learn_without_ties(name, y, params, weight):
    params = {"max_depth": 3, "min_samples_leaf": 0.05} | params
    ours, theirs = (getattr(m, f"DecisionTree{name}")(**params).fit(X, y, weight) for m in (fastboost, tree))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    if "max_leaf_nodes" in params:  # scikit-learn then numbers the nodes as it grows them
        return
    for field in ("children_left", "children_right", "feature", "threshold", "value", "impurity"):
        assert_allclose(getattr(ours.tree_, field), getattr(theirs.tree_, field), atol=1e-7, err_msg=field)
    assert_array_equal(ours.tree_.n_node_samples, theirs.tree_.n_node_samples)
    assert_allclose(ours.tree_.weighted_n_node_samples, theirs.tree_.weighted_n_node_samples)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert type(ours.decision_path(X)) is type(theirs.decision_path(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())


def test_pruning_path_and_exports_agree_with_scikit_learn():
    ours, theirs = (m.DecisionTreeRegressor(min_samples_leaf=15).fit(X, Y) for m in (fastboost, tree))
    found, expected = (model.cost_complexity_pruning_path(X, Y, WEIGHT) for model in (ours, theirs))
    assert_allclose(found.ccp_alphas, expected.ccp_alphas, atol=1e-9)
    assert_allclose(found.impurities, expected.impurities)
    assert tree.export_text(ours) == tree.export_text(theirs)
    assert tree.export_graphviz(ours, filled=True) == tree.export_graphviz(theirs, filled=True)
    with pytest.raises(ValueError, match="read-only"):
        ours.tree_.children_left[0] = -1


def test_categorical_splits_show_their_categories():
    frame = pd.DataFrame({"fruit": ["fig", "kiwi", "lime", "pear"] * 20, "size": np.arange(80) // 40})
    y = np.tile([0.0, 9.0, 0.0, 9.0], 20) + frame["size"]
    model = fastboost.DecisionTreeRegressor().fit(frame, y)
    nodes, text = model.tree_, tree.export_text(model, feature_names=list(frame))
    assert text.startswith(("|--- fruit <= {fig, lime}", "|--- fruit <= {kiwi, pear}"))
    assert "size <= 0.50" in text and "x[0] <= {" in tree.export_graphviz(model)
    for row, leaf in zip(frame.to_numpy(), model.apply(frame), strict=True):
        node = 0
        while nodes.children_left[node] != -1:
            goes_left = row[nodes.feature[node]] <= nodes.threshold[node]
            node = (nodes.children_left if goes_left else nodes.children_right)[node]
        assert node == leaf
    with pytest.raises(TypeError, match="no numeric threshold"):
        nodes.threshold.astype(float)
    with pytest.raises(TypeError, match="categorical splits"):
        nodes.apply(np.zeros((1, 2), np.float32))


@pytest.mark.parametrize("features", [[0], [1, 2]])
def test_partial_dependence_is_that_of_scikit_learns_trees(features):
    model = small(fastboost.RandomForestRegressor).fit(X, Y)
    found = partial_dependence(model, X, features, method="recursion", grid_resolution=6)
    grid = np.stack(np.meshgrid(*found["grid_values"], indexing="ij"), -1).reshape(-1, len(features))
    expected = np.zeros(len(grid))
    for member in model.estimators_:
        member.tree_.compute_partial_dependence(grid.astype(np.float32), np.array(features), expected)
    assert_allclose(found["average"].ravel(), expected / 5)


def test_partial_dependence_on_many_categories():
    frame = pd.DataFrame({"shop": pd.Categorical(np.arange(300) % 150), "size": np.arange(300) // 150})
    price = np.random.default_rng(1).permutation(150) % 7
    model = fastboost.DecisionTreeRegressor().fit(frame, price[frame["shop"].cat.codes] + frame["size"] / 8)
    found = partial_dependence(model, frame, ["shop"], categorical_features=["shop"], method="recursion")
    assert_allclose(found["average"][0], price + 1 / 16)


@pytest.mark.parametrize("kind", KINDS[::2])
def test_search_routes_weights(kind):
    with sklearn.config_context(enable_metadata_routing=True):
        model = small(kind).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(model, {"max_features": [1, 4]}, cv=2).fit(X, LABELS, sample_weight=LABELS != 2)
    assert set(search.predict(X)) == {0, 1}


@pytest.mark.parametrize("kind", KINDS)
def test_pickle_is_small_and_holds_no_cache(kind):
    ours, theirs = (small(one).fit(X, target_of(kind)) for one in (kind, replaced(kind)))
    before = pickle.dumps(ours)
    predicted = ours.predict(X)
    assert all(member.tree_.node_count > 1 for member in getattr(ours, "estimators_", [ours]))
    assert len(pickle.dumps(ours)) < len(before) + 100
    assert b"fastboost_kernels.cpu" not in before
    assert_array_equal(pickle.loads(before).predict(X), predicted)
    assert len(before) < len(pickle.dumps(theirs)) / 3 + 2000


def test_pickle_of_the_other_byte_order():
    class Swapping(pickle.Pickler):
        def reducer_override(self, value):
            if not isinstance(value, np.ndarray) or not value.size:
                return NotImplemented
            return np.array, (value.tolist(), value.dtype.newbyteorder())

    model, file = small(fastboost.RandomForestClassifier, max_depth=4).fit(X, LABELS), io.BytesIO()
    Swapping(file).dump(model)
    assert_array_equal(pickle.loads(file.getvalue()).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("kind", KINDS)
def test_unfitted(kind):
    with pytest.raises(NotFittedError):
        kind().predict(X)
    assert not any(hasattr(kind(), name) for name in ("tree_", "estimators_", "feature_importances_"))


@pytest.mark.parametrize("kind", KINDS[1:8:2])
def test_friedman_mse_is_deprecated(kind):
    with pytest.warns(FutureWarning, match="friedman_mse"):
        assert kind(criterion="friedman_mse").criterion == "squared_error"
