"""The parameters and attributes of the combining estimators, described once."""

import inspect
from collections.abc import Callable

from ..trees.docstrings import Kind

_ENTRIES = {
    "estimators": ("list of (str, estimator)", 'The named members. "drop" in place of one leaves it out.'),
    "estimator": ("estimator", "What is fitted to each fold."),
    "final_estimator": (
        "estimator or None",
        "Learns from the members' predictions. None is `LogisticRegression` or `RidgeCV`.",
    ),
    "cv": (
        'int, splitter, iterable of splits, "prefit" or None',
        'None is 5 folds. A number keeps `groups` whole. "prefit" takes named members as fitted.',
    ),
    "holdout": (
        "float, int, splitter or iterable of splits",
        "The share or number of rows (of groups, if there are any) kept for the final estimator.",
    ),
    "stack_method": (
        '"auto", "logit", "predict_proba", "decision_function" or "predict"',
        '"auto" is the first of the last three that a member has. "logit" turns probabilities into log-odds.',
    ),
    "passthrough": ("bool", "Give the final estimator the columns of X too."),
    "refit": ("bool", "Predict with members fitted on all rows, or else with the mean of the fold models."),
    "voting": (
        '"hard", "soft" or "majority"',
        "The most votes win; or the highest mean probability; or only over half of the votes.",
    ),
    "reject_label": ("any", 'What `voting="majority"` predicts where no class has over half.'),
    "weights": (
        'array-like, "validation" or None',
        'One for each member. "validation" is the ratio of explained to remaining error out of fold.',
    ),
    "flatten_transform": ("bool", "Whether soft voting's `transform` puts the members side by side."),
    "scoring": ("str, callable or None", "What selection improves. None is log loss or squared error."),
    "n_rounds": ("int", "The most picks. A member may be picked many times."),
    "random_state": ("int, RandomState or None", "Seeds the draw of the held-out rows."),
    "n_jobs": (
        "int or None",
        "Cores for fastboost's members, where None is all; joblib's jobs for others, where None is one.",
    ),
    "verbose": ("int or bool", "Above 0, show a bar with the time left."),
    "estimators_": ("list", "The fitted members in use. With `refit=False`, each is a list of fold models."),
    "named_estimators_": ("Bunch", 'The same by name, with "drop" for those not in use.'),
    "final_estimator_": ("estimator", "The fitted final estimator."),
    "stack_method_": ("list of str", "What each member is asked."),
    "weights_": ("ndarray", 'The learned weight of each member that is not "drop". They sum to 1.'),
    "oof_predictions_": (
        "ndarray of shape (n_samples, n_columns)",
        "Each member's out-of-fold columns in turn, one for two classes. NaN where no fold tests a row.",
    ),
    "classes_": ("ndarray", "The labels, sorted."),
    "n_features_in_": ("int", "The width of X in fit, if the members have one."),
    "feature_names_in_": ("ndarray", "The column names in fit, if the members have them."),
}


def documented(*attributes: str, **own_entries: tuple[str, str]) -> Callable[[Kind], Kind]:
    """Adds the sections on parameters and attributes to a class's docstring."""

    def document(kind: Kind) -> Kind:
        entries = _ENTRIES | own_entries
        lines = [inspect.cleandoc(kind.__doc__ or ""), "", "Parameters", "----------"]
        for name, parameter in inspect.signature(kind).parameters.items():
            default = "" if parameter.default is parameter.empty else f", default={parameter.default!r}"
            lines += [f"{name} : {entries[name][0]}{default}", f"    {entries[name][1]}"]
        lines += ["", "Attributes", "----------"]
        for name in ("estimators_", *attributes, "oof_predictions_", "n_features_in_", "feature_names_in_"):
            lines += [f"{name} : {entries[name][0]}", f"    {entries[name][1]}"]
        kind.__doc__ = "\n".join(lines)
        return kind

    return document
