"""The parameters and attributes of trees, forests and bags, described once."""

import inspect
from collections.abc import Callable
from typing import TypeVar

Kind = TypeVar("Kind", bound=type)

_PARAMETERS = {
    "n_estimators": ("int", "The number of members."),
    "splitter": ('"best" or "random"', "Try every threshold of a feature, or one random threshold."),
    "max_depth": ("int or None", "The most splits between a tree's root and a leaf."),
    "min_samples_split": ("int or float", "The fewest rows, or share of rows, in a node that is split."),
    "min_samples_leaf": ("int or float", "The fewest rows, or share of rows, in a leaf."),
    "min_weight_fraction_leaf": ("float", "The least share of the total weight in a leaf."),
    "max_features": (
        'int, float, "sqrt", "log2" or None',
        "The number or share of features drawn for a split. A node draws on until one can split it.",
    ),
    "max_leaf_nodes": ("int or None", "The most leaves in a tree, which then grows best split first."),
    "min_impurity_decrease": ("float", "The least fall in a tree's weighted mean impurity for a split."),
    "bootstrap": ("bool", "Whether each member's rows are drawn with replacement."),
    "oob_score": (
        "bool or callable",
        "Score each row by the trees that lack it: with accuracy, R^2 or a `metric(y_true, y_pred)`.",
    ),
    "n_jobs": ("int or None", "Threads; None is every core that may be used. It never changes the result."),
    "random_state": ("int, RandomState or None", "Seeds every draw."),
    "verbose": ("int", "Above 0, show a bar with the time left."),
    "warm_start": ("bool", "Add members to the fitted model, up to `n_estimators` in all."),
    "class_weight": (
        'dict by label, list of dicts, "balanced" or None',
        'Multiplies the weights of a class\'s rows. Forests also take "balanced_subsample", for each bag.',
    ),
    "ccp_alpha": ("float", "Prune each subtree that lowers the impurity by less than this for a leaf."),
    "max_samples": (
        "int, float or None",
        "The draws for each member: a number, a share of the total weight, or None for the number of rows.",
    ),
    "monotonic_cst": (
        "array-like of -1, 0 and 1, or None",
        "Whether the prediction must fall, is free, or must rise with each numeric feature.",
    ),
    "oob_pruning": ("bool", "Drop each subtree that does not lower the error on its tree's left-out rows."),
    "oob_importance": ("bool", "Work out `oob_importances_`."),
    "categorical_features": (
        '"from_dtype", array-like of bool, int or str, or None',
        'A mask, numbers or names of the categorical features; "from_dtype" takes category and text columns.',
    ),
    "device": (
        '"auto", "cpu", "cuda" or like "cuda:1"',
        '"auto" follows `fastboost.set_config`, and else runs where X lies. It never changes the model.',
    ),
}

CLASSES = {"criterion": ('"gini", "entropy" or "log_loss"', "The impurity. The last two are the same.")}
TARGETS = {
    "criterion": (
        '"squared_error", "absolute_error" or "poisson"',
        "The impurity. A leaf holds its rows' mean or, for absolute error, their median.",
    )
}

_ATTRIBUTES = """\
feature_importances_ : ndarray of shape (n_features,)
    Each feature's share of the trees' gain: their fall in impurity or in loss.
n_features_in_ : int
    The width of X in fit.
feature_names_in_ : ndarray of shape (n_features,)
    The column names in fit, if they were all strings.
"""
LABELS = """\
classes_, n_classes_ : ndarray and int, or one of each for each output
    The labels, sorted, and their number.
"""
TREE = """\
tree_ : sklearn.tree._tree.Tree
    The nodes, read-only.
max_features_, n_outputs_ : int
    The features drawn for a split, and the columns of y.
"""
ENSEMBLE = """\
estimators_ : list
    The fitted members. Predictions follow any change to it.
estimators_samples_ : list of ndarray
    The rows that each member drew.
oob_score_ : float
    With `oob_score`, the score of `oob_decision_function_` (classes) or `oob_prediction_` (targets).
"""
FOREST = f"""{ENSEMBLE}\
oob_importances_ : ndarray of shape (n_features,)
    With `oob_importance`, the rise in squared error on a tree's left-out rows when a feature is shuffled.
n_outputs_ : int
    The columns of y.
"""


def documented(parameters: dict[str, tuple[str, str]], attributes: str) -> Callable[[Kind], Kind]:
    """Adds both sections to a class's docstring. `parameters` are those that it describes its own way."""

    def document(kind: Kind) -> Kind:
        lines = [inspect.cleandoc(kind.__doc__ or ""), "", "Parameters", "----------"]
        for name, parameter in inspect.signature(kind).parameters.items():
            types, meaning = parameters.get(name) or _PARAMETERS[name]
            lines += [f"{name} : {types}, default={parameter.default!r}", f"    {meaning}"]
        kind.__doc__ = "\n".join([*lines, "", "Attributes", "----------", attributes + _ATTRIBUTES])
        return kind

    return document
