"""`patch_sklearn` in this process: names, scikit-learn's other estimators, subclasses and pickles."""

import contextlib
import copy
import pickle
import sys
from types import ModuleType
from typing import Protocol

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble, neighbors, tree
from sklearn.base import ClassifierMixin, clone
from sklearn.datasets import make_classification

import fastboost
from fastboost.swap.classes import HOMES, REPLACED

X, Y = make_classification(80, 5, random_state=0)
SUBCLASSES = """
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

class Cautious(RandomForestClassifier):
    def __init__(self, threshold=0.7):
        super().__init__(n_estimators=3, random_state=0)
        self.threshold = threshold

    def predict(self, X):
        return self.predict_proba(X)[:, 1] > self.threshold

class Bolder(Cautious):
    def predict(self, X):
        return ~super().predict(-X)

class Restoring(Cautious):
    def __setstate__(self, state):
        vars(self).update(state)

class Bare(DecisionTreeClassifier):
    def __init__(self):
        vars(self).update(
            criterion="gini", splitter="best", max_depth=2, min_samples_split=2, min_samples_leaf=1,
            min_weight_fraction_leaf=0.0, max_features=None, random_state=0, max_leaf_nodes=None,
            min_impurity_decrease=0.0, class_weight=None, ccp_alpha=0.0, monotonic_cst=None,
        )
"""
PRIVATE_SUBCLASS = """
from sklearn.ensemble import RandomForestClassifier

class Stumps(RandomForestClassifier):
    def _make_estimator(self, **options):
        return super()._make_estimator(**options).set_params(max_depth=1)
"""


@contextlib.contextmanager
def patched():
    fastboost.patch_sklearn()
    try:
        yield
    finally:
        fastboost.unpatch_sklearn()


@pytest.fixture
def imported(monkeypatch):
    """Runs source as a module of that name."""

    def run(source, name="program"):
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        exec(source, vars(module))
        return module

    return run


def small(kind):
    if "estimators" in kind._get_param_names():
        member = (
            tree.DecisionTreeClassifier if issubclass(kind, ClassifierMixin) else tree.DecisionTreeRegressor
        )
        return kind([("tree", member(max_depth=2))])
    return kind(**dict.fromkeys({"n_estimators", "max_iter"} & set(kind._get_param_names()), 3))


def answers(model):
    return model.predict(X) if hasattr(model, "predict") else model.kneighbors(X)[1]


def test_every_shared_name_is_replaced_and_restored():
    modules = ensemble, neighbors, tree
    shared = {(module, name) for module in modules for name in set(module.__all__) & set(fastboost.__all__)}
    before = [dict(vars(module)) for module in modules]
    with patched():
        fastboost.patch_sklearn()
        assert len(shared) == len(REPLACED) == 23
        for module, name in shared:
            assert getattr(module, name) is getattr(fastboost, name)
    assert [vars(module) for module in modules] == before
    fastboost.unpatch_sklearn()
    assert all(getattr(HOMES[ours], ours.__name__) is theirs for ours, theirs in REPLACED.items())


@pytest.mark.parametrize("ours", REPLACED, ids=lambda kind: kind.__name__)
def test_a_pickle_keeps_the_class_that_fitted_it(ours):
    theirs = small(REPLACED[ours]).fit(X, Y)
    saved = pickle.dumps(theirs)
    with patched():
        opened = pickle.loads(pickle.dumps(pickle.loads(saved)))
        assert type(opened) is type(theirs)
        assert isinstance(opened, ours)
        assert_array_equal(answers(opened), answers(theirs))
        assert type(clone(opened).fit(X, Y)) is type(theirs)
        model = small(getattr(HOMES[ours], ours.__name__)).fit(X, Y)
        saved = pickle.dumps(model)
    opened = pickle.loads(saved)
    assert type(opened) is ours
    assert not isinstance(theirs, ours)
    assert_array_equal(answers(opened), answers(model))


@pytest.mark.parametrize(
    ("importer", "gets_ours"),
    [("program", True), ("sklearn.late", False), ("imblearn.late", False), ("sklearn.tests.late", True)],
)
def test_libraries_that_build_on_the_real_classes_get_them(imported, importer, gets_ours):
    with patched():
        module = imported("from sklearn.tree import *", importer)
    assert (module.ExtraTreeRegressor is fastboost.ExtraTreeRegressor) == gets_ours


def test_only_programs_take_one_of_scikit_learns_models_for_ours(imported):
    source = "import fastboost\ndef is_tree(one): return isinstance(one, fastboost.DecisionTreeClassifier)"
    models = tree.DecisionTreeClassifier(), tree.ExtraTreeClassifier(), tree.DecisionTreeRegressor()
    with patched():
        assert list(map(imported(source).is_tree, models)) == [True, True, False]
        assert not any(map(imported(source, "fastboost.late").is_tree, models))
        assert not isinstance(models[0], imported(SUBCLASSES).Bare)


def test_a_subclass_may_declare_a_protocol():
    class Predicts(Protocol):
        def predict(self, X): ...

    with patched():

        class Declared(tree.DecisionTreeClassifier, Predicts):
            pass

        assert Declared().fit(X, Y).score(X, Y) == 1


def test_joblib_workers_follow_the_patch_though_joblib_reuses_them():
    def are_workers_patched():
        return joblib.Parallel(2)([joblib.delayed(lambda: "fastboost" in sys.modules)()])[0]

    assert not are_workers_patched()
    with patched():

        class Stump(tree.DecisionTreeClassifier):
            def fit(self, X, y):
                return super(Stump, self.set_params(max_depth=1)).fit(X, y)

        task = joblib.delayed(lambda: (tree.DecisionTreeClassifier, Stump().fit(X, Y)))  # names a module
        [(kind, model)] = joblib.Parallel(2)([task()])
        assert kind is fastboost.DecisionTreeClassifier
        assert type(model) is Stump
        assert model.get_n_leaves() == 2
    assert not are_workers_patched()


@pytest.mark.parametrize("name", ["Cautious", "Bolder", "Restoring", "Bare"])
@pytest.mark.parametrize("opened_patched", [False, True])
@pytest.mark.parametrize("fitted_patched", [False, True])
def test_a_subclass_opens_on_the_engine_that_fitted_it(imported, name, fitted_patched, opened_patched):
    with patched() if fitted_patched else contextlib.nullcontext():
        model = getattr(imported(SUBCLASSES), name)().fit(X, Y)
        assert bool({"_trees", "_members"} & vars(model).keys()) == fitted_patched
        saved = pickle.dumps(model)
    with patched() if opened_patched else contextlib.nullcontext():
        kind, opened = getattr(imported(SUBCLASSES), name), pickle.loads(saved)
        for again in opened, copy.deepcopy(opened), pickle.loads(pickle.dumps(opened)):
            assert isinstance(again, kind)
            assert vars(again).keys() == vars(model).keys()
            assert_array_equal(again.predict(X), model.predict(X))
            assert_array_equal(clone(again).fit(X, Y).predict(X), model.predict(X))


def test_a_subclass_that_overrides_a_private_step_is_obeyed(imported):
    expected = imported(PRIVATE_SUBCLASS).Stumps(3, random_state=0).fit(X, Y)
    with patched():
        with pytest.warns(UserWarning, match="Stumps overrides or calls the private _make_estimator"):
            model = imported(PRIVATE_SUBCLASS).Stumps(3, random_state=0).fit(X, Y)
        assert isinstance(model, ensemble.RandomForestClassifier)
        model = pickle.loads(pickle.dumps(model))
    assert [member.get_depth() for member in model] == [1, 1, 1]
    assert np.array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_a_subclass_may_name_a_method_as_one_of_ours(imported):
    source = SUBCLASSES + "class Helped(Cautious):\n    def _fit(self):\n        return 1"
    with patched(), pytest.warns(UserWarning, match="Helped overrides or calls the private _fit"):
        assert imported(source).Helped().fit(X, Y).score(X, Y) > 0.7


@pytest.mark.parametrize("ours", REPLACED, ids=lambda kind: kind.__name__)
def test_an_earlier_pickle_of_a_subclass_of_any_family_opens_and_refits(imported, ours):
    source = f"from {HOMES[ours].__name__} import *\nclass Mine({ours.__name__}): pass"
    model = small(imported(source).Mine).fit(X, Y)
    saved = pickle.dumps(model)
    with patched():
        imported(source)
        opened = pickle.loads(saved)
        assert_array_equal(answers(opened), answers(model))
        assert answers(opened.fit(X, Y)).shape == answers(model).shape
