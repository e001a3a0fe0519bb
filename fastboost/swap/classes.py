"""Which of our classes stands in for which of scikit-learn's."""

from types import ModuleType

from sklearn import ensemble, neighbors, tree

from ..adaboost import estimators as adaboost
from ..bagging import estimators as bagging
from ..boosting import classic_estimators, hist_classifier, hist_regressor
from ..combining import stacking, voting
from ..neighbors import supervised, unsupervised
from ..trees import decision_trees, random_forests

_FAMILIES = {
    ensemble: (
        *(adaboost, bagging, classic_estimators, hist_classifier, hist_regressor),
        *(random_forests, stacking, voting),
    ),
    neighbors: (supervised, unsupervised),
    tree: (decision_trees,),
}
HOMES: dict[type, ModuleType] = {
    kind: home
    for home, modules in _FAMILIES.items()
    for module in modules
    for name, kind in vars(module).items()
    if name in home.__all__ and kind.__module__ == module.__name__
}
REPLACED: dict[type, type] = {ours: ours.__bases__[-1] for ours in HOMES}
