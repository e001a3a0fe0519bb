import matplotlib
import numpy as np
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

from fastboost import plot
from fastboost.neural import SnapshotEnsembleRegressor

matplotlib.use("agg")


def test_a_snapshot_ensembles_curve_and_correlations():
    X, y = load_diabetes(return_X_y=True)
    model = SnapshotEnsembleRegressor(n_snapshots=2, n_epochs=2, random_state=0).fit(X, y)
    assert_allclose(plot.LearningCurveDisplay.from_estimator(model).curves["training"], model.loss_curve_)
    matrix, errors = plot.MemberCorrelationDisplay.from_estimator(model, X, y).matrix, []
    for snapshot in model.snapshots_:
        model.snapshots_ = [snapshot]
        errors.append(model.predict(X) - y)
    assert_allclose(matrix, np.corrcoef(errors))
