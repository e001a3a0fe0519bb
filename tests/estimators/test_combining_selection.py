"""Forward selection against a plain loop over scikit-learn's metrics."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import metrics

from fastboost import select_members
from fastboost_kernels.cpu.selection import LogLossBag
from fastboost_kernels.cpu.team import Team


def reference(predictions, loss, n_rounds):
    picks, losses = [], []
    for _ in range(n_rounds):
        tried = [loss(np.mean(predictions[[*picks, one]], axis=0)) for one in range(len(predictions))]
        picks.append(np.argmin(np.round(tried, 11)))
        losses.append(round(min(tried), 11))
    best = picks[: np.argmin(losses) + 1]
    return np.bincount(best, minlength=len(predictions)) / len(best)


def noisy_members(n_classes, seed=0, n_rows=200):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(n_rows, max(n_classes, 1)))
    scores = truth + rng.normal(size=(5, *truth.shape)) * np.linspace(0.8, 1.4, 5)[:, None, None]
    if not n_classes:
        return scores[..., 0], truth[:, 0]
    return softmax(2 * scores, axis=-1), truth.argmax(axis=1)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("n_classes", "scoring", "metric"),
    [
        (0, None, metrics.mean_squared_error),
        (0, "r2", metrics.mean_squared_error),
        (0, "neg_mean_absolute_error", metrics.mean_absolute_error),
        (2, None, metrics.log_loss),
        (4, "neg_log_loss", metrics.log_loss),
        (3, "neg_brier_score", metrics.brier_score_loss),
        (3, "accuracy", lambda y, shares, **weight: -metrics.accuracy_score(y, shares.argmax(1), **weight)),
        (2, "roc_auc", lambda y, shares, **weight: -metrics.roc_auc_score(y, shares[:, 1], **weight)),
    ],
)
def test_selection_matches_the_reference(n_classes, scoring, metric, is_weighted):
    predictions, y = noisy_members(n_classes)
    weight = np.random.default_rng(1).integers(0, 4, len(y)) ** 3 if is_weighted else None
    expected = reference(predictions, lambda mean: metric(y, mean, sample_weight=weight), 7)
    assert np.count_nonzero(expected) > 1
    assert_allclose(
        select_members(predictions, y, scoring=scoring, n_rounds=7, sample_weight=weight), expected
    )


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from([1, 127, 128, 129, 2047, 2048, 2049, 90_000]), st.booleans(), st.integers(0, 99))
def test_the_kernel_matches_numpy_on_any_number_of_threads(n_rows, is_weighted, seed):
    rng = np.random.default_rng(seed)
    shares = rng.random((30, n_rows), np.float32).clip(2.0**-52)
    shares[0], shares[1] = 2.0**-52, 1.0
    weight, losses = rng.random(n_rows) * 1e300 / n_rows if is_weighted else None, []
    for n_threads in (1, 3):
        with Team(n_threads) as team:
            bag = LogLossBag(lambda member, out: np.copyto(out, shares[member]), 30, n_rows, weight, team)
            first = bag.losses(1)
            bag.add(2)
            losses.append([first, bag.losses(2)])
    wide = shares.astype(np.float64)
    expected = -np.average(np.log([wide, (wide + wide[2]) / 2]), axis=2, weights=weight)
    assert_allclose(losses[0], expected, rtol=1e-11, atol=1e-12)
    assert_array_equal(*losses)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 3000), st.sampled_from([0.01, 0.3, 30]), st.integers(0, 99))
def test_weighted_bounds_never_hide_the_best_member(n_rows, spread, seed):
    rng = np.random.default_rng(seed)
    shares = expit(rng.normal(0, spread, (20, n_rows))).astype(np.float32).clip(2.0**-52)
    weight, total = rng.random(n_rows), np.zeros(n_rows)
    with Team(2) as team:
        bag = LogLossBag(lambda member, out: np.copyto(out, shares[member]), 20, n_rows, weight, team)
        for size in range(1, 12):
            losses, exact = bag.losses(size), -np.average(np.log((total + shares) / size), 1, weight)
            assert (losses <= exact + 1e-12).all()
            assert_allclose([losses.min(), exact[losses.argmin()]], exact.min(), rtol=0, atol=1e-12)
            bag.add(size)
            total += shares[size]


def test_a_dict_of_columns_is_a_list_of_targets():
    predictions, y = noisy_members(0)
    columns = dict(zip("abcde", predictions[..., None], strict=True))
    assert_array_equal(select_members(columns, y), select_members(predictions, y))


def test_a_case_by_hand():
    assert_allclose(select_members([[1, 1], [-2, -2], [9, 9]], [0, 0]), [2 / 3, 1 / 3, 0])


def test_copies_of_the_best_member_are_not_picked():
    predictions, y = noisy_members(3)
    assert_array_equal(select_members([predictions[0]] * 3, y), [1, 0, 0])


def test_a_huge_offset_does_not_blur_squared_errors():
    predictions, y = noisy_members(0)
    assert_array_equal(select_members(predictions + 1e9, y + 1e9), select_members(predictions, y))


@pytest.mark.parametrize("scoring", [None, metrics.make_scorer(metrics.f1_score, pos_label="yes")])
def test_predictions_as_people_hold_them(scoring):
    predictions, numbers = noisy_members(2)
    y, options = np.array(["no", "yes"])[numbers], {"scoring": scoring, "n_rounds": 4}
    expected = select_members(predictions, y, **options)
    frame, padded = pd.DataFrame(predictions[..., 1].T), np.pad(predictions, [(0, 0), (3, 0), (0, 0)])
    padded[:, :3] = np.nan
    assert_array_equal(select_members(frame, pd.Series(y), classes=["no", "yes"], **options), expected)
    assert_array_equal(select_members(predictions[..., ::-1], y, classes=["yes", "no"], **options), expected)
    assert_array_equal(select_members(padded, ["no"] * 3 + list(y), **options), expected)


def test_the_time_limit_leaves_the_best_single_member():
    assert_array_equal(select_members(*noisy_members(0), time_limit=-1), [1, 0, 0, 0, 0])


@pytest.mark.parametrize(("n_classes", "scoring"), [(0, None), (3, None), (3, "accuracy")])
def test_a_member_with_nan_is_named(n_classes, scoring):
    predictions, y = noisy_members(n_classes)
    predictions[3, 7] = np.nan
    with pytest.raises(ValueError, match=r"ember 3\b"):
        select_members(predictions, y, scoring=scoring)


def test_predictions_of_the_wrong_kind_are_refused():
    predictions, y = noisy_members(3)
    for arguments, message in [
        ((predictions.swapaxes(0, 1), y), "an array for each member"),
        (([], y), "an array for each member"),
        ((predictions, y % 2), "for 3 classes, but there are 2"),
        ((np.log(predictions), y), "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            select_members(*arguments)
