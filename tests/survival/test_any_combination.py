"""Any table and any folds: an ensemble of other models is what a plain loop over its members makes."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from any_tables import seeded, tables
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import fastboost as fb

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The ensemble scores hardly better")
both_kinds = pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
LABELS = [np.array([0, 1, 2, 3]), np.array([7, -1, 3, 5]), np.array(["oak", "fir", "yew", "ash"])]
SPLITTERS = st.sampled_from(
    [
        KFold(2),
        KFold(3, shuffle=True, random_state=0),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        ShuffleSplit(2, test_size=0.4, random_state=0),
        TimeSeriesSplit(2),
    ]
)


def with_an_odd_index(values):
    return (pd.DataFrame if values.ndim == 2 else pd.Series)(values, np.arange(len(values))[::-1] // 2)


class Task(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    queries: np.ndarray
    classes: np.ndarray | None
    held: Any  # how the ensemble gets its arrays

    @property
    def own_weight(self):
        return np.ones(len(self.y)) if self.weight is None else self.weight

    def fit(self, model, **more):
        weight = None if self.weight is None else self.held(self.weight)
        return model.fit(self.held(self.X), self.held(self.y), sample_weight=weight, **more)

    def answer(self, model):
        return (model.predict if self.classes is None else model.predict_proba)(self.held(self.queries))

    def learned(self, member, rows=slice(None), X=None):
        """What a member that saw these rows says: targets, or a share for each of the task's classes."""
        assume(self.own_weight[rows].any())
        X, y = (self.X if X is None else X)[rows], self.y[rows]
        if self.classes is not None and len(set(y)) == 1:
            return lambda X: np.tile(self.classes == y[0], (len(X), 1)) * 1.0
        model = clone(member).fit(X, y, None if self.weight is None else self.weight[rows])
        if self.classes is None:
            return model.predict
        return lambda X: model.predict_proba(X) @ (model.classes_[:, None] == self.classes)

    def cross_fit(self, member, folds):
        """The folds' models, and each row's mean over those that test it."""
        models = [self.learned(member, train) for train, _ in folds]
        is_tested = np.array([np.isin(range(len(self.y)), test) for _, test in folds])
        with np.errstate(invalid="ignore"):
            shares = is_tested / is_tested.sum(axis=0)
        return models, np.einsum("fr,fr...->r...", shares, [model(self.X) for model in models])

    def columns(self, answers):
        """Side by side, with one column for two classes."""
        is_binary = self.classes is not None and len(self.classes) == 2
        return np.column_stack([one[:, 1] if is_binary else one for one in answers])


@st.composite
def tasks(draw, kind):
    X, y, weight, queries = draw(tables(kind == "Classifier"))
    if kind == "Classifier":
        if draw(st.booleans()):
            y[draw(st.integers(0, 5))] = 3  # a class that some folds never see
        y = draw(st.sampled_from(LABELS))[y]
    classes = np.unique(y) if kind == "Classifier" else None
    held = draw(st.sampled_from([np.array, np.ndarray.tolist, with_an_odd_index]))
    return Task(X, y, weight, queries, classes, held)


def members_of(kind):
    return [
        ("tree", getattr(fb, f"DecisionTree{kind}")(max_depth=3, random_state=0)),
        ("constant", DummyClassifier() if kind == "Classifier" else DummyRegressor()),
        (
            "booster",
            getattr(fb, f"HistGradientBoosting{kind}")(max_iter=2, min_samples_leaf=2, random_state=0),
        ),
    ]


def some_members(kind):
    return st.lists(st.sampled_from(members_of(kind)), min_size=1, unique_by=lambda pair: pair[0])


def mean_answer(models, X):
    return np.mean([model(X) for model in models], axis=0)


@both_kinds
@seeded(12)
@given(data=st.data(), cv=SPLITTERS, voting=st.sampled_from(["soft", "hard", "majority"]))
def test_a_fold_ensemble_is_the_mean_of_its_folds(kind, data, cv, voting):
    task, (_, member) = data.draw(tasks(kind)), data.draw(st.sampled_from(members_of(kind)))
    models, out_of_fold = task.cross_fit(member, list(cv.split(task.X)))
    options = {} if task.classes is None else {"voting": voting, "reject_label": "none"}
    model = task.fit(getattr(fb, f"FoldEnsemble{kind}")(member, cv=cv, **options))
    assert_allclose(model.oof_predictions_, out_of_fold, atol=1e-12)
    answers = np.array([one(task.queries) for one in models])
    if options and voting != "soft":
        answers = np.eye(len(task.classes))[answers.argmax(axis=2)]
    assert_allclose(found := task.answer(model), answers.mean(axis=0), atol=1e-12)
    if options:
        labels = task.classes.astype(object)[found.argmax(axis=1)]
        labels[(found.max(axis=1) <= 0.5) & (voting == "majority")] = "none"
        assert model.predict(task.held(task.queries)).tolist() == labels.tolist()


@both_kinds
@seeded(12)
@given(
    data=st.data(),
    holdout=st.sampled_from([0.2, 0.5, 1, 4]),
    method=st.sampled_from(["logit", "predict_proba"]),
    options=st.fixed_dictionaries(dict.fromkeys(["refit", "passthrough"], st.booleans())),
    has_groups=st.booleans(),
)
def test_a_blend_learns_from_rows_that_its_members_never_saw(
    kind, data, holdout, method, options, has_groups
):
    task, members, final = data.draw(tasks(kind)), data.draw(some_members(kind)), members_of(kind)[0][1]
    groups = np.arange(len(task.y)) % 5 if has_groups else np.arange(len(task.y))
    options |= {"holdout": holdout, "random_state": 0} | (
        {} if task.classes is None else {"stack_method": method}
    )
    blend, more = (
        getattr(fb, f"Blending{kind}")(members, final, **options),
        {"groups": groups} if has_groups else {},
    )
    is_held = ~np.isnan(task._replace(weight=None).fit(blend, **more).oof_predictions_[:, 0])
    assert len(set(groups[is_held])) == (holdout if holdout >= 1 else np.ceil(holdout * len(set(groups))))
    assert set(groups[is_held]).isdisjoint(groups[~is_held])

    def features(models, X):
        columns = task.columns([model(X) for model in models])
        is_logit = task.classes is not None and method == "logit"
        columns = logit(columns.clip(1e-6, 1 - 1e-6)) if is_logit else columns
        return np.hstack([columns, X]) if options["passthrough"] else columns

    models = [task.learned(member, ~is_held) for _, member in members]
    seen = features(models, task.X)
    final = task.learned(final, is_held, seen)
    task.fit(blend, **more)
    assert_array_equal(blend.oof_predictions_[is_held], seen[is_held, : blend.oof_predictions_.shape[1]])
    assert np.isnan(blend.oof_predictions_[~is_held]).all()
    asked = features(
        [task.learned(member) for _, member in members] if options["refit"] else models, task.queries
    )
    assert_array_equal(blend.transform(task.held(task.queries)), asked)
    assert_allclose(task.answer(blend), final(asked), atol=1e-12)
    if task.classes is not None:
        assert_array_equal(blend.predict(task.held(task.queries)), task.classes[final(asked).argmax(axis=1)])


def picked_in_turn(loss, predictions, n_rounds):
    """The least loss that any round of forward selection reaches."""
    total, least = 0, np.inf
    for size in range(1, n_rounds + 1):
        losses = np.array([loss((total + one) / size) for one in predictions])
        total, least = (
            total + predictions[np.argmax(losses <= losses.min() * (1 + 1e-12))],
            min(least, *losses),
        )
    return least


@both_kinds
@seeded(12)
@given(data=st.data(), cv=SPLITTERS, n_rounds=st.sampled_from([1, 2, 9]), refit=st.booleans())
def test_a_greedy_ensemble_is_forward_selection(kind, data, cv, n_rounds, refit):
    task, members = data.draw(tasks(kind)), data.draw(some_members(kind))
    fold_models, out_of_fold = zip(
        *(task.cross_fit(m, list(cv.split(task.X))) for _, m in members), strict=True
    )
    is_tested = ~np.isnan(task.columns(out_of_fold)[:, 0])
    y, weight, tested = task.y[is_tested], task.own_weight[is_tested], np.array(out_of_fold)[:, is_tested]
    assume(weight.any())
    other_score = "neg_mean_absolute_error" if task.classes is None else "accuracy"
    scoring = data.draw(st.sampled_from([None, other_score]))

    def loss(mean):
        if task.classes is None:
            return np.average(abs(mean - y) ** (1 if scoring else 2), weights=weight)
        truth = mean[y[:, None] == task.classes].clip(np.finfo(float).eps)
        return np.average(
            task.classes[mean.argmax(axis=1)] != y if scoring else -np.log(truth), weights=weight
        )

    greedy = getattr(fb, f"GreedyEnsemble{kind}")(
        members, cv=cv, scoring=scoring, n_rounds=n_rounds, refit=refit
    )
    weights = task.fit(greedy).weights_
    assert_allclose(greedy.oof_predictions_, task.columns(out_of_fold), atol=1e-12)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    if scoring != "accuracy":  # where the last bit of a mean decides a tie between classes
        assert loss(np.tensordot(weights, tested, 1)) == pytest.approx(picked_in_turn(loss, tested, n_rounds))
    assert loss(np.tensordot(weights, tested, 1)) <= min(map(loss, tested)) + 1e-9 or scoring == "accuracy"
    models = [[task.learned(member)] for _, member in members] if refit else fold_models
    answers = [mean_answer(own, task.queries) for own in models]
    assert_allclose(task.answer(greedy), np.tensordot(weights, answers, 1), atol=1e-12)


@both_kinds
@seeded(4)
@given(data=st.data(), cv=st.integers(2, 3) | SPLITTERS)
def test_an_automatic_ensemble_reports_what_it_does_and_repeats_it(kind, data, cv):
    task = data.draw(tasks(kind))
    model = task.fit(getattr(fb, f"AutoEnsemble{kind}")(time_limit=None, cv=cv, random_state=0))
    said, weights = task.answer(model), model.weights_
    assert np.isfinite(said).all() and weights.min() > 0 and weights.sum() == pytest.approx(1)
    assert model.n_samples_used_ == np.count_nonzero(task.own_weight)
    if task.classes is not None:
        assert_array_equal(model.classes_, task.classes)
        assert_allclose(said.sum(axis=1), 1)
        assert said.min() > 0
        assert_array_equal(model.predict(task.held(task.queries)), task.classes[said.argmax(axis=1)])

    is_tested = ~np.isnan(model.oof_predictions_[:, 0])
    assert not is_tested[task.own_weight == 0].any()
    y, weight = task.y[is_tested], task.own_weight[is_tested]
    members = np.array(np.hsplit(model.oof_predictions_[is_tested], len(weights)))

    def score(columns):
        if task.classes is None:
            return -np.average((columns[:, 0] - y) ** 2, weights=weight)
        shares = np.hstack([1 - columns, columns]) if len(task.classes) == 2 else columns
        return np.average(
            np.log(shares[y[:, None] == task.classes].clip(np.finfo(float).eps)), weights=weight
        )

    scores = {row["name"]: row["score"] for row in model.leaderboard_ if row["layer"] == 1}
    assert_allclose(list(map(score, members)), [scores[name] for name in model.named_estimators_], 1e-6, 1e-9)
    assert score(np.tensordot(weights, members, 1)) >= max(scores.values()) - 1e-6

    plain = task._replace(held=np.asfortranarray)
    again = pickle.loads(pickle.dumps(plain.fit(clone(model).set_params(n_jobs=1))))
    assert_array_equal(plain.answer(again), said)
    assert_allclose(plain._replace(queries=task.queries[-1:]).answer(again), said[-1:], atol=1e-9)
