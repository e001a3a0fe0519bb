"""Small fitted models that between them store every kind of part, and all that can be asked of a model."""

import datetime
import functools
import inspect
import json
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold

import fastboost as fb
from fastboost.auto import columns, learners, portfolio, stack, views
from fastboost.auto.features import Layout
from fastboost.combining.classes import Renumbered
from fastboost.model_files import writing

ESTIMATORS = [name for name in fb.__all__ if hasattr(getattr(fb, name), "fit")]
N_ROWS = 90
METHODS = (
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "apply"),
    *("decision_path", "staged_predict", "staged_predict_proba", "staged_decision_function"),
    *("kneighbors", "kneighbors_graph", "radius_neighbors", "shap_values"),
)


def _noise(*shape):
    """By a formula, so that the saved answers do not hang on a library's random stream."""
    return (np.arange(1, np.prod(shape) + 1) ** 2 * 7919 % 1009 / 252 - 2).reshape(shape)


NUMBERS = _noise(N_ROWS, 4)
TARGET = NUMBERS[:, 0] + NUMBERS[:, 1] ** 2 + np.arange(N_ROWS) % 3
LABELS = np.array(["ash", "elm", "oak"])[np.digitize(TARGET, [1.5, 3])]
WEIGHT = np.arange(N_ROWS) % 4 / 2
FRAME = pd.DataFrame(
    {
        "a": np.where(np.arange(N_ROWS) % 7, NUMBERS[:, 0], np.nan),
        "b": NUMBERS[:, 1],
        "colour": [["red", "green", "blue"][row % 3] for row in range(N_ROWS)],
        "shop": pd.Categorical(np.arange(N_ROWS) * 5 % 12),
    }
)
SPARSE = sparse.csr_array(np.where(NUMBERS > 0, NUMBERS, 0))
RAW = FRAME.assign(
    day=[datetime.date(2020, 1, 1) + datetime.timedelta(row) for row in range(N_ROWS)],
    wait=pd.to_timedelta(np.arange(N_ROWS) % 11, "h"),
    note=[f"the {label} by gate {row % 40}" for row, label in enumerate(LABELS)],
    price=[f"{row},250" for row in range(N_ROWS)],
)


def unfitted(name):
    """With few members, and nothing foreign."""
    kind, task = getattr(fb, name), "Regressor" if name.endswith("Regressor") else "Classifier"
    tree = getattr(fb, f"DecisionTree{task}")(max_depth=3, random_state=0)
    wanted = {"n_estimators": 3, "max_iter": 3, "random_state": 0, "cv": 2, "min_samples_leaf": 3}
    wanted |= {"n_generations": 2, "time_limit": 2}
    wanted["estimators"] = [("tree", tree), ("near", getattr(fb, f"KNeighbors{task}")())]
    if name.startswith("FoldEnsemble"):
        wanted["estimator"] = tree
    return kind(**{key: wanted[key] for key in inspect.signature(kind).parameters if key in wanted})


def _y(model):
    return LABELS if is_classifier(model) else TARGET


def _usual(name):
    model = unfitted(name)
    takes_frames = hasattr(model, "categorical_features")
    return model, FRAME if takes_frames else RAW if "Auto" in name else NUMBERS, _y(model), {}


def _variant(name, X, y=None, fit=None, **parameters):
    model = unfitted(name).set_params(**parameters)
    return model, X, _y(model) if y is None else y, fit or {}


_WEIGHED, _TWO = {"sample_weight": WEIGHT}, np.c_[TARGET, NUMBERS[:, 2]]
_CASES = {
    **{name: _usual(name) for name in ESTIMATORS},
    "forest_out_of_bag": _variant("RandomForestRegressor", FRAME, None, _WEIGHED, oob_score=True),
    "forest_of_medians": _variant("RandomForestRegressor", NUMBERS, criterion="absolute_error"),
    "forest_of_two_targets": _variant("ExtraTreesRegressor", SPARSE, _TWO),
    "forest_of_two_labels": _variant("RandomForestClassifier", NUMBERS, _TWO > 1, min_samples_leaf=1),
    "pure_tree": _variant("DecisionTreeClassifier", FRAME, min_samples_leaf=1),
    "bag_of_columns": _variant("BaggingRegressor", FRAME, max_features=3, bootstrap_features=True),
    "bag_of_lines": _variant("BaggingClassifier", NUMBERS, estimator=LogisticRegression(), max_features=2),
    "boosted_quantiles": _variant(
        "HistGradientBoostingRegressor", SPARSE, loss="quantile", quantile=[0.9, 0.1]
    ),
    "boosted_two_classes": _variant("HistGradientBoostingClassifier", FRAME, TARGET > 2, early_stopping=True),
    "boosted_from_a_line": _variant("GradientBoostingRegressor", NUMBERS, init=Ridge(), subsample=0.8),
    "boosted_columns": _variant("L2BoostRegressor", NUMBERS, estimator="linear"),
    "boosted_lines": _variant("LogitBoostClassifier", NUMBERS, estimator=LinearRegression()),
    "adaboost_of_lines": _variant("AdaBoostRegressor", NUMBERS, estimator=Ridge()),
    "sparse_neighbors": _variant("KNeighborsClassifier", SPARSE, None, _WEIGHED, metric="cosine"),
    "ball_neighbors": _variant("KNeighborsRegressor", NUMBERS, _TWO, metric="canberra"),
    "validated_vote": _variant("VotingClassifier", NUMBERS, weights="validation", cv=KFold(2)),
    "stack_of_folds": _variant("StackingRegressor", NUMBERS, refit=False, passthrough=True),
}
NAMES = list(_CASES)


def data_of(name):
    """X and y."""
    return _CASES[name][1:3]


@functools.cache
def fitted(name):
    model, X, y, arguments = _CASES[name]
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y, **arguments)


@functools.cache
def rare_parts():
    """Those that a timed search may or may not keep, and the like: each with the rows that it takes."""
    layout, X = (
        Layout((0, 0, 0, 3), 2, True),
        np.c_[NUMBERS[:, :3], np.arange(N_ROWS) % 3, abs(NUMBERS[:, 2:])],
    )
    task, terms = learners.Task(layout, 0, 0), sparse.csr_array(X)
    dense = views.PickTerms(), views.TargetMeans()
    steps = views.AddSlants(), views.Normalise(), views.Standardise(), views.Emphasise(0.5), views.Bumps(0.1)
    maker = portfolio.Maker(task)
    parts = [
        (maker.boost().set_params(size=2), terms),
        (maker.forest().set_params(size=2), terms),
        (learners.SampledLearner(learners.Recipe(Ridge(), (views.OneHot(),)), task), terms),
        (learners.SampledLearner(learners.Recipe(Ridge(), (*dense, *steps)), task, size=12), terms),
        (stack.Mean(0), X),
        (stack.LinearStack(2, 0), X),
    ]
    numbers = 2 * (TARGET > 2)
    classifiers = (
        Renumbered(LogisticRegression()).fit(X, numbers),
        stack.LinearStack(2, 2).fit(abs(X), numbers // 2),
    )
    return (
        [(part.fit(rows, TARGET), rows) for part, rows in parts] + [(classifiers[0], X)],
        classifiers[1],
        columns.Formatted(),
    )


def answers(model, X, methods=METHODS):
    """Flat arrays by the method's name."""
    found = {}
    for method in methods:
        try:
            answer = getattr(model, method)(X) if hasattr(model, method) else None
        except (TypeError, AttributeError):  # it does not apply to these members
            continue
        if answer is not None:
            found[method] = _flat(answer)
    if hasattr(model, "predict_quantiles") and model.n_outputs_ == 1:
        found["predict_quantiles"] = _flat(model.predict_quantiles(X, [0.2, 0.7]))
    return found


def _flat(answer):
    if sparse.issparse(answer):
        return answer.toarray().ravel()
    if isinstance(answer, str | np.generic) or getattr(answer, "dtype", object) != np.dtype(object):
        return np.ravel(answer)
    return np.concatenate([_flat(part) for part in answer])


def description(model):
    return json.loads(writing.blocks_of(model)[0].tobytes())


def attributes(model):
    """The fitted ones, stored or worked out."""
    found = {}
    with warnings.catch_warnings(action="ignore"):
        for name in dir(model):
            if name.endswith("_") and not name.startswith("_") and hasattr(model, name):
                found[name] = getattr(model, name)
    return found


def reopened(model, folder, **options):
    fb.save(model, folder / "model.fastboost")
    return fb.load(folder / "model.fastboost", **options)


def assert_same_answers(loaded, model, X):
    expected, found = answers(model, X), answers(loaded, X)
    assert expected and found.keys() == expected.keys()
    for method in expected:
        np.testing.assert_array_equal(found[method], expected[method], method, strict=True)


@functools.cache
def network():
    """A tiny one inside each estimator of `fastboost.neural`, which the outermost uses."""
    from torch import nn

    layers = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.2), nn.ReLU(), nn.Linear(4, 3))
    snapshots = fb.SnapshotEnsembleClassifier(layers, n_snapshots=2, n_epochs=2, random_state=0)
    trained = snapshots.fit(NUMBERS, LABELS).snapshots_[-1]
    model = fb.FeatureFusionClassifier(trained, "2", LogisticRegression()).fit(NUMBERS, LABELS)
    regressor = fb.SnapshotEnsembleRegressor(nn.Linear(4, 1), n_snapshots=1, n_epochs=1).fit(NUMBERS, TARGET)
    dropout = fb.DropoutEnsemble(trained, random_state=0).fit(NUMBERS, LABELS)
    augmented = fb.AugmentedPredictor(trained, [nn.Identity(), nn.Tanh()]).fit(NUMBERS, LABELS)
    model.others = [snapshots, regressor, dropout, augmented]
    return model
