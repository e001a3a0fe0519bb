"""The unfitted tree that a bag's or a booster's members are copies of."""

from typing import Any, Literal

from sklearn import tree

from ..sklearn_adapter import check_parameters
from . import decision_trees

_NAMES = "DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor"
_OUR_KIND = {
    getattr(module, name): getattr(decision_trees, name)
    for module in (tree, decision_trees)
    for name in _NAMES
}


def as_our_tree(estimator: Any) -> Any:
    """A new tree of ours with the same parameters. None for anything else, such as a tree's subclass."""
    kind = _OUR_KIND.get(type(estimator))
    if kind is None or not isinstance(estimator.criterion, str):
        return None
    ours = kind()
    vars(ours).update({name: getattr(estimator, name, default) for name, default in vars(ours).items()})
    check_parameters(ours)
    return ours


def hand_down_categorical(ensemble: Any, template: Any, how: Literal["bagged", "boosted"]) -> None:
    """An ensemble's listed `categorical_features` replace those of its tree, which is None if it has none."""
    if isinstance(ensemble.categorical_features, str):
        return
    if template is None:
        raise ValueError(f"categorical_features is for {how} trees. Set it on the estimator instead.")
    template.categorical_features = ensemble.categorical_features
