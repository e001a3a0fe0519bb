"""Other libraries' objects and a program's own: what needs trust, and what is refused when saving."""

import collections
import functools
import sys
import threading
import types

import numpy as np
import pandas as pd
import pytest
from dateutil.tz import tzoffset
from scipy import stats
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import ScoringMonitor
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from specimens import FRAME, LABELS, NUMBERS, TARGET, assert_same_answers, reopened

import fastboost as fb
from fastboost.model_files import UnsavableError, UntrustedTypesError, catalogue, foreign
from fastboost.sklearn_adapter import callbacks_of

_FOREST = fb.RandomForestClassifier(3, random_state=0)
woken = []


def squared_error(y, raw):
    return raw - y, np.ones_like(y)


class Shifted(fb.DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X) + 1


class Restless(GaussianNB):
    def __setstate__(self, state):
        woken.append(self)
        super().__setstate__(state)


def _trusting_all(model, folder):
    with pytest.raises(UntrustedTypesError) as caught:
        reopened(model, folder)
    assert not any("fastboost" in name for name in caught.value.types)
    return reopened(model, folder, trusted=caught.value.types)


@pytest.mark.parametrize(
    "model",
    [
        fb.StackingClassifier([("ours", _FOREST), ("theirs", GaussianNB())], cv=2),
        fb.BaggingClassifier(SVC(), 2),
        OneVsRestClassifier(
            fb.VotingClassifier([("ours", _FOREST), ("theirs", GaussianNB())], voting="soft")
        ),
        make_pipeline(StandardScaler().set_output(transform="pandas"), SelectFromModel(_FOREST), _FOREST),
    ],
)
def test_what_skops_trusts_needs_no_more(model, tmp_path):
    assert_same_answers(reopened(model.fit(NUMBERS, LABELS), tmp_path), model, NUMBERS)


def test_keys_inside_a_foreign_object_keep_their_types(tmp_path):
    weights = {False: 2, True: 1}
    assert reopened(SVC(class_weight=weights), tmp_path).class_weight == weights


def test_a_pipeline_on_a_frame(tmp_path):
    columns = make_column_transformer((OneHotEncoder(), ["colour", "shop"]), remainder=SimpleImputer())
    model = make_pipeline(columns, fb.HistGradientBoostingRegressor(max_iter=3)).fit(FRAME, TARGET)
    assert_same_answers(reopened(model, tmp_path), model, FRAME)


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(make_pipeline(_FOREST), {"randomforestclassifier__max_depth": [1, None]}, cv=KFold(2)),
        RandomizedSearchCV(_FOREST, {"max_depth": stats.randint(1, 4)}, n_iter=2, cv=2, scoring="accuracy"),
        CalibratedClassifierCV(_FOREST, cv=2),
        fb.VotingClassifier([("theirs", ensemble.RandomForestClassifier(2)), ("line", LogisticRegression())]),
    ],
)
def test_what_skops_distrusts_is_named_and_can_be_trusted(model, tmp_path):
    assert_same_answers(_trusting_all(model.fit(NUMBERS, LABELS), tmp_path), model, NUMBERS)


def test_nothing_is_built_until_everything_is_trusted(tmp_path):
    fb.save([Restless(), Shifted()], path := tmp_path / "model")
    woken.clear()
    with pytest.raises(UntrustedTypesError, match=r"trusted=.*Shifted") as caught:
        fb.load(path, trusted=[Restless])
    assert caught.value.types == [f"{__name__}.Shifted"] and not woken
    assert fb.load(path, trusted=[Restless, f"{__name__}.Shifted"])[:1] == woken
    with pytest.raises(TypeError, match="trusted must be a list"):
        fb.load(path, trusted=True)


def test_a_subclass_and_a_named_function(tmp_path):
    for model, own in (
        (Shifted(), Shifted),
        (fb.HistGradientBoostingRegressor(squared_error, max_iter=3), squared_error),
    ):
        loaded = reopened(model.fit(FRAME, TARGET), tmp_path, trusted=[own])
        assert type(loaded) is type(model)
        assert_same_answers(loaded, model, FRAME)


def test_ours_are_checked_inside_foreign_objects_and_subclasses(tmp_path):
    tree = Shifted().fit(NUMBERS, TARGET)
    tree._trees.packed.nodes["link"][0] = 0
    with pytest.raises(UnsavableError, match="children must follow"):
        fb.save(SelectFromModel(tree), tmp_path / "model")


def _local_class():
    class Local(fb.DecisionTreeRegressor): ...

    return Local()


def _holding(**attributes):
    model = fb.DecisionTreeRegressor()
    vars(model).update(attributes)
    return model


def _holding_itself():
    model = _holding()
    model.parent = [model]
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            fb.HistGradientBoostingRegressor(loss=lambda y, raw: (raw - y, y)),
            r"model\.loss cannot be saved.*lambda",
        ),
        (fb.BaggingRegressor(fb.KNeighborsRegressor(weights=lambda d: d)), r"model\.estimator\.weights"),
        (SelectFromModel(_FOREST, importance_getter=lambda model: 0), "lambda"),
        (_holding(score_of=functools.partial(lambda a, b: a, 1)), "lambda"),
        (fb.FoldEnsembleRegressor(_FOREST, cv=KFold().split(NUMBERS)), r"model\.cv.*generator"),
        (_local_class(), "Local"),
        (_holding(lock=threading.Lock()), r"model\.lock"),
        (_holding(latest=collections.deque([1])), "deque"),
        (_holding(predict=None), "hide methods"),
        (_holding(table=np.zeros(2, "f8,O")), "dtype"),
        (_holding_itself(), "holds itself"),
    ],
)
def test_what_could_not_be_restored_is_refused_and_the_earlier_file_stays(model, message, tmp_path):
    (path := tmp_path / "model").write_bytes(b"earlier")
    with pytest.raises(UnsavableError, match=message):
        fb.save(model, path)
    assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]


_PROGRAM = """
from sklearn.ensemble import RandomForestRegressor

class Mine(RandomForestRegressor):
    def predict(self, X):
        return -super().predict(X)
"""


def test_a_patched_programs_file_opens_patched_or_not(tmp_path, monkeypatch):
    def start_program():
        monkeypatch.setitem(sys.modules, "program", program := types.ModuleType("program"))
        exec(_PROGRAM, vars(program))
        return program

    def check(program):
        mine, holder = fb.load(tmp_path / "model", trusted=[program.Mine])
        assert isinstance(mine, program.Mine) and isinstance(mine, fb.RandomForestRegressor)
        assert holder.estimator is mine
        assert_same_answers(mine, model, NUMBERS)

    fb.patch_sklearn()
    try:
        model = (program := start_program()).Mine(3).fit(NUMBERS, TARGET)
        fb.save((model, SelectFromModel(model)), tmp_path / "model")
        check(program)
    finally:
        fb.unpatch_sklearn()
    program = start_program()
    assert not issubclass(program.Mine, fb.RandomForestRegressor)
    check(program)


def test_a_searchs_candidates_are_stored_as_ours(tmp_path):
    grid = {"estimator": [_FOREST, fb.DecisionTreeClassifier()], "estimator__class_weight": [{False: 2}]}
    search = GridSearchCV(fb.BaggingClassifier(n_estimators=2), grid, cv=2).fit(
        NUMBERS, TARGET.mean() < TARGET
    )
    loaded = _trusting_all(search, tmp_path)
    assert loaded.cv_results_["param_estimator"][0] is loaded.param_grid["estimator"][0]
    assert loaded.cv_results_["param_estimator__class_weight"].tolist() == [{False: 2}] * 2


def test_ours_never_slip_into_an_archive_unchecked(tmp_path):
    class_weight = FRAME[:1].assign(model=[fb.DecisionTreeRegressor()])  # a frame's copy shares its cells
    with pytest.raises(UnsavableError, match="DecisionTreeRegressor cannot be taken out"):
        fb.save(SVC(class_weight=class_weight), tmp_path / "model")


def test_a_foreign_estimators_callbacks_are_left_out(tmp_path):
    search = GridSearchCV(_FOREST, {"max_depth": [1]}, cv=2)
    plain = vars(clone(search).fit(NUMBERS, LABELS)).keys()
    search.set_callbacks(monitor := ScoringMonitor(scoring="accuracy")).fit(NUMBERS, LABELS)
    loaded = _trusting_all(search, tmp_path)
    assert b"callback" not in (tmp_path / "model.fastboost").read_bytes() and vars(loaded).keys() == plain
    assert callbacks_of(search) == [monitor]


def test_the_name_that_archives_hold_never_changes():
    assert foreign.names_of([foreign.Part]) == {"fastboost.model_files.foreign.Part"}


@pytest.mark.parametrize(
    "zone", ["UTC", "Europe/Paris", tzoffset(None, 7200), "dateutil/UTC", "+05:30", None]
)
def test_a_timestamp_keeps_its_instant_and_its_clock_time(zone, tmp_path):
    moment = pd.Timestamp("2020-07-01 12:00", tz=zone)
    assert reopened(moment, tmp_path).isoformat() == moment.isoformat()


def test_a_fraction_is_two_whole_numbers():
    build = catalogue.kind_named("Fraction").build
    assert build(None, {"numerator": 1, "denominator": 4}) == 0.25
    with pytest.raises(TypeError, match="integer"):
        build(None, {"numerator": "1e9", "denominator": None})
