"""Any table and any valid parameters: a model answers as plain NumPy says that its parts do."""

import pickle

import numpy as np
import pytest
from any_tables import seeded, tables
from families import answers
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import clone, is_classifier

import fastboost as fb

SHARES, SMALL = st.sampled_from([1.0, 0.5, 0.01]), st.integers(1, 4)
TREE = {
    "max_depth": st.none() | SMALL,
    "max_leaf_nodes": st.none() | st.integers(2, 9),
    "min_samples_leaf": SMALL,
    "min_samples_split": st.integers(2, 9),
    "min_weight_fraction_leaf": st.sampled_from([0.0, 0.1, 0.5]),
    "min_impurity_decrease": st.sampled_from([0.0, 0.01]),
    "max_features": st.sampled_from([None, "sqrt", 1, 0.5]),
    "ccp_alpha": st.sampled_from([0.0, 0.01]),
}
ERRORS = {"criterion": st.sampled_from(["squared_error", "absolute_error", "poisson"])}
CLASSES = {
    "criterion": st.sampled_from(["gini", "entropy"]),
    "class_weight": st.sampled_from([None, "balanced"]),
}
BAGS = {"bootstrap": st.booleans(), "max_features": SHARES, "bootstrap_features": st.booleans()}
ROUNDS = {"learning_rate": SHARES}
HISTOGRAM = ROUNDS | {
    **{name: TREE[name] for name in ("max_depth", "max_leaf_nodes", "min_samples_leaf")},
    **dict.fromkeys(["subsample", "max_features"], SHARES),
    "max_bins": st.sampled_from([2, 255, 65_535]),
    "l2_regularization": st.sampled_from([0.0, 10.0]),
    "interaction_cst": st.sampled_from([None, "no_interactions"]),
}
LOSSES = ["squared_error", "absolute_error", "huber", "quantile"]


def walked(tree, X):
    """The leaf values of a fitted single tree, from its public arrays."""
    tree, node = tree.tree_, np.zeros(len(X), int)
    while (is_inner := tree.children_left[node] >= 0).any():
        x = X[np.arange(len(X)), tree.feature[node].clip(0)]
        goes_left = np.where(np.isnan(x), tree.missing_go_to_left[node], x <= tree.threshold[node])
        child = np.where(goes_left, tree.children_left[node], tree.children_right[node])
        node = np.where(is_inner, child, node)
    return tree.value[node, 0]


def averaged(model, X):
    trees = getattr(model, "estimators_", [model])
    columns = getattr(model, "estimators_features_", [slice(None)] * len(trees))
    return np.mean([walked(tree, X[:, own]) for tree, own in zip(trees, columns, strict=True)], axis=0)


def check_mean(model, X):
    found = model.predict_proba(X) if is_classifier(model) else model.predict(X)[:, None]
    assert_allclose(found, averaged(model, X), atol=1e-12)


def check_sum(model, X):
    """The trees leave a constant, which is the baseline."""
    raw = (model.decision_function if is_classifier(model) else model.predict)(X).reshape(len(X), -1)
    rounds = np.reshape(model.estimators_, (-1, raw.shape[1]))
    rest = raw - model.learning_rate * sum(np.hstack([walked(tree, X) for tree in trees]) for trees in rounds)
    rest -= rest.mean(axis=1, keepdims=True) * (raw.shape[1] > 1)
    assert_allclose(rest - rest[0], 0, atol=1e-9)


def check_histogram(model, X):
    """Through scikit-learn's layout of the nodes."""
    raw = np.tile(model._baseline_prediction, (len(X), 1))
    for trees in model._predictors:
        for output, tree in enumerate(trees):
            for row, x in enumerate(X):
                node = tree.nodes[0]
                while not node["is_leaf"]:
                    value = x[node["feature_idx"]]
                    goes_left = (
                        node["missing_go_to_left"] if np.isnan(value) else value <= node["num_threshold"]
                    )
                    node = tree.nodes[node["left" if goes_left else "right"]]
                raw[row, output] += node["value"]
    found = (model.decision_function if is_classifier(model) else model.predict)(X)
    assert_allclose(found.reshape(raw.shape), raw, atol=1e-12)


def check_vote(model, X):
    says = model.estimator_weights_[: len(model.estimators_)]
    choices = np.array([walked(tree, X).argmax(axis=1) for tree in model.estimators_])
    votes = np.array([says @ (choices == number) for number in range(len(model.classes_))]).T
    assert_allclose(votes[np.arange(len(X)), model.predict(X)], votes.max(axis=1))


def check_median(model, X):
    says = model.estimator_weights_[: len(model.estimators_)]
    values, found = np.hstack([walked(tree, X) for tree in model.estimators_]), model.predict(X)[:, None]
    assert (values == found).any(axis=1).all()
    assert (np.maximum((values < found) @ says, (values > found) @ says) <= says.sum() * (0.5 + 1e-12)).all()


def check_members(model, X):
    members = np.column_stack([member.predict(X) for member in model.estimators_])
    if hasattr(model, "final_estimator_"):
        assert_allclose(model.predict(X), model.final_estimator_.predict(members), atol=1e-12)
    else:
        assert_allclose(model.predict(X), members.mean(axis=1), atol=1e-12)


def nested(prefix, parameters):
    return {f"{prefix}__{name}": values for name, values in parameters.items()}


REGRESSOR, CLASSIFIER = fb.DecisionTreeRegressor(random_state=0), fb.DecisionTreeClassifier(random_state=0)
MEMBERS = [("tree", REGRESSOR), ("booster", fb.HistGradientBoostingRegressor(max_iter=2, random_state=0))]
CASES = [
    (fb.HistGradientBoostingClassifier(max_iter=3), HISTOGRAM, check_histogram),
    (
        fb.HistGradientBoostingRegressor(max_iter=3, quantile=0.8),
        HISTOGRAM | {"loss": st.sampled_from(LOSSES)},
        check_histogram,
    ),
    (fb.GradientBoostingClassifier(n_estimators=3), TREE | ROUNDS | {"subsample": SHARES}, check_sum),
    (
        fb.GradientBoostingRegressor(n_estimators=3),
        TREE | ROUNDS | {"loss": st.sampled_from(LOSSES)},
        check_sum,
    ),
    (fb.L2BoostRegressor(REGRESSOR, n_estimators=3), nested("estimator", TREE) | ROUNDS, check_sum),
    (fb.LogitBoostClassifier(REGRESSOR, n_estimators=3), nested("estimator", TREE) | ROUNDS, None),
    (REGRESSOR, TREE | ERRORS | {"splitter": st.sampled_from(["best", "random"])}, check_mean),
    (CLASSIFIER, TREE | CLASSES, check_mean),
    (fb.RandomForestRegressor(3), TREE | ERRORS | {"oob_pruning": st.booleans()}, check_mean),
    (fb.RandomForestClassifier(3), TREE | CLASSES | {"max_samples": st.none() | SMALL}, check_mean),
    (fb.ExtraTreesRegressor(3), TREE | ERRORS | {"bootstrap": st.booleans()}, check_mean),
    (fb.BaggingClassifier(CLASSIFIER, 3), nested("estimator", TREE | CLASSES) | BAGS, check_mean),
    (fb.AdaBoostClassifier(CLASSIFIER, n_estimators=3), nested("estimator", TREE) | ROUNDS, check_vote),
    (
        fb.AdaBoostRegressor(REGRESSOR, n_estimators=3),
        nested("estimator", TREE | ERRORS) | ROUNDS,
        check_median,
    ),
    (
        fb.EasyEnsembleClassifier(2, fb.AdaBoostClassifier(n_estimators=2)),
        {"replacement": st.booleans()},
        None,
    ),
    (fb.VotingRegressor(MEMBERS), nested("tree", TREE) | nested("booster", HISTOGRAM), check_members),
    (
        fb.StackingRegressor(MEMBERS, REGRESSOR),
        nested("tree", TREE) | {"cv": st.integers(2, 3)},
        check_members,
    ),
    (fb.GASENRegressor(REGRESSOR, n_estimators=3, n_generations=1), nested("estimator", TREE), check_members),
]


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:When fitting Bagging")
@pytest.mark.parametrize(
    ("model", "parameters", "check"), CASES, ids=[type(case[0]).__name__ for case in CASES]
)
@seeded(12)
@given(data=st.data())
def test_a_model_is_the_sum_of_its_parts(model, parameters, check, data):
    X, y, weight, queries = data.draw(tables(is_classifier(model)))
    weights = {} if isinstance(model, fb.EasyEnsembleClassifier) else {"sample_weight": weight}
    seed = {"random_state": 0} if "random_state" in model.get_params() else {}
    model = clone(model).set_params(**seed, **data.draw(st.fixed_dictionaries({}, optional=parameters)))
    try:
        model.fit(X, y, **weights)
    except ValueError as error:
        assume("worse than random" not in str(error))  # AdaBoost refuses such a first learner
        raise
    said = answers(model, queries)
    assert all(np.isfinite(values).all() for values in said.values())
    if check:
        check(model, queries)
    if "shap_values" in said:
        method = next(m for m in ("decision_function", "predict_proba", "predict") if hasattr(model, m))
        assert_allclose(
            said["shap_values"].sum(axis=1) + model.expected_value_,
            getattr(model, method)(queries),
            atol=1e-9,
        )
    again = clone(model).set_params(n_jobs=1).fit(np.asfortranarray(X), y, **weights)
    assert_equal(answers(pickle.loads(pickle.dumps(again)), queries), said)
