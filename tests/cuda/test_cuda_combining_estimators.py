"""Ensembles of any estimators hand GPU arrays on to their members."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastboost


@pytest.mark.parametrize("kind", ["Voting", "Stacking", "Blending", "GreedyEnsemble"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_device_arrays_give_the_hosts_answers(cuda, kind, task):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = (X[:, 0] > X[:, 1]).astype(int)
    members = [
        ("tree", getattr(fastboost, f"DecisionTree{task}")(max_depth=1, random_state=0)),
        ("near", getattr(fastboost, f"KNeighbors{task}")(3)),
    ]
    model = getattr(fastboost, kind + task)(
        members, **{"random_state": 0} if kind == "Blending" else {"cv": 2}
    )
    expected, on_device = model.fit(X, y).predict(X), cuda.xp.asarray(X)
    predicted = model.fit(on_device, cuda.xp.asarray(y)).predict(on_device)
    assert_array_equal(cuda.xp.asnumpy(predicted), expected)
