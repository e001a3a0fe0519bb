"""Trees, forests and bagged trees beside scikit-learn-intelex and scikit-learn.

A loss is the Brier score or the squared error, averaged over the seeds whose best time is shown.
"""

import gc
import pickle
import timeit
import tracemalloc

import numpy as np
import pytest
from joblib import cpu_count
from sklearn.utils import resample

from .forests import INTELEX, MODULES, SCIKIT_LEARN, adapt, make_model, predict
from .report import OURS

# The family, set, trees and seeds. Large sets get few trees, which scikit-learn takes seconds each to grow.
FORESTS = [
    ("RandomForest", "german_credit", 100, 10),
    ("RandomForest", "dense_1k_x8", 100, 5),
    ("RandomForest", "concrete", 100, 10),
    ("ExtraTrees", "concrete", 100, 10),
    ("RandomForest", "segment", 100, 10),
    ("RandomForest", "sms_spam", 100, 5),
    ("RandomForest", "wine_quality", 100, 3),
    ("RandomForest", "dense_10k_x20", 100, 2),
    ("ExtraTrees", "dense_10k_x20", 100, 2),
    ("RandomForest", "bike_sharing", 50, 2),
    ("RandomForest", "classes26_20k_x16", 50, 1),
    ("RandomForest", "pixels_30k_x784", 40, 1),
    ("RandomForest", "protein", 40, 1),
    ("ExtraTrees", "protein", 40, 1),
    ("RandomForest", "adult", 100, 2),
    ("ExtraTrees", "covertype_sample", 50, 1),
    ("RandomForest", "diabetes130", 40, 1),
    ("RandomForest", "sparse_100k_x1000", 6, 1),
    ("RandomForest", "beijing_pm25", 6, 1),
    ("RandomForest", "covertype", 16, 1),
    ("RandomForest", "dense_1m_x28", 6, 1),
]
TREES = [
    ("DecisionTree", "concrete", 1, 20),
    ("Bagging", "concrete", 10, 20),
    ("DecisionTree", "sms_spam", 1, 10),
    ("DecisionTree", "dense_10k_x20", 1, 5),
    ("Bagging", "dense_10k_x20", 10, 3),
    ("DecisionTree", "classes26_20k_x16", 1, 3),
    ("DecisionTree", "pixels_30k_x784", 1, 1),
    ("DecisionTree", "protein", 1, 3),
    ("Bagging", "protein", 10, 2),
    ("DecisionTree", "adult", 1, 5),
    ("Bagging", "adult", 10, 3),
    ("Bagging", "covertype_sample", 10, 2),
    ("DecisionTree", "beijing_pm25", 1, 1),
    ("DecisionTree", "covertype", 1, 1),
]
PREDICTED = ["dense_10k_x20", "classes26_20k_x16", "protein", "adult", "covertype_sample", "sms_spam"]
PREDICTOR_TRAINING_ROWS = 20_000
BATCHES = {"100,000 rows": 100_000, "100 rows": 100, "one row": 1}


@pytest.fixture
def hands_over(caplog):
    """Whether intelex would leave this fit to scikit-learn. The trial also starts its threads."""

    def trial(family, data):
        pytest.importorskip(MODULES[INTELEX])
        stump = make_model(INTELEX, family, data, 1).set_params(max_depth=1)
        with caplog.at_level("INFO", "sklearnex"):
            stump.fit(adapt(INTELEX, data.X), data.y)
        assert ".fit: " in caplog.text
        return ".fit: fallback" in caplog.text

    return trial


def race_fits(race, report, title, data, library, family, n_trees, n_seeds, case=None):
    if library == OURS or family == "Bagging":  # loads kernels, or starts workers
        make_model(library, family, data, 2).fit(adapt(library, data.X), data.y)
    models = [make_model(library, family, data, n_trees, seed) for seed in range(n_seeds)]
    X, X_test, waiting = adapt(library, data.X), adapt(library, data.X_test), iter(models)
    figures = race(title, library, lambda: next(waiting).fit(X, data.y), n_seeds, case)
    figures["loss"] = np.mean([data.squared_loss(predict(model, X_test)) for model in models])
    report.compare_losses(title, SCIKIT_LEARN)


@pytest.mark.parametrize("library", MODULES)
@pytest.mark.parametrize(("family", "name", "n_trees", "n_seeds"), FORESTS)
def test_forest_fit(race, report, hands_over, name, data, library, family, n_trees, n_seeds):
    case = f"{name}, {n_trees} {'extra ' * (family == 'ExtraTrees')}trees"
    if library == INTELEX and hands_over(family, data):
        report.add_row("Forest fit: where intelex hands over to scikit-learn", {"set": case})
        pytest.skip("intelex hands this table to scikit-learn")
    race_fits(race, report, "Forest fit", data, library, family, n_trees, n_seeds, case)


@pytest.mark.parametrize("library", [OURS, SCIKIT_LEARN])
@pytest.mark.parametrize(("family", "name", "n_trees", "n_seeds"), TREES)
def test_tree_fit(race, report, data, library, family, n_trees, n_seeds):
    title = "One tree's fit" if n_trees == 1 else f"Fit of {n_trees} bagged trees"
    race_fits(race, report, title, data, library, family, n_trees, n_seeds)


def fit_predictor(library, data):
    X, y = adapt(library, data.X[:PREDICTOR_TRAINING_ROWS]), data.y[:PREDICTOR_TRAINING_ROWS]
    return make_model(library, "RandomForest", data, 100).fit(X, y)


@pytest.fixture(scope="module")
def forests():
    """Fitted once for all batches and sizes."""
    return {}


@pytest.fixture
def forest_of(forests, name, data):
    def fitted(library):
        if (name, library) not in forests:
            forests[name, library] = fit_predictor(library, data)
        return forests[name, library]

    return fitted


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("library", MODULES)
@pytest.mark.parametrize("name", PREDICTED)
def test_forest_predict(race, hands_over, forest_of, data, library, batch):
    if library == INTELEX and hands_over("RandomForest", data):
        pytest.skip("intelex hands this table to scikit-learn")
    forest, n_rows = forest_of(library).set_params(n_jobs=cpu_count()), BATCHES[batch]
    X = adapt(library, resample(data.X_test, n_samples=n_rows, random_state=0))

    def seconds(n_jobs):
        forest.set_params(n_jobs=n_jobs)
        return min(timeit.repeat(lambda: predict(forest, X), number=1, repeat=3))

    if library != OURS and n_rows <= 100:  # threads can cost a peer more than they save
        forest.set_params(n_jobs=min(1, cpu_count(), key=seconds))
    assert len(predict(forest, X)) == n_rows
    race(f"Forest predict, {batch}", library, lambda: predict(forest, X), 2 if n_rows > 100 else 50)


@pytest.mark.parametrize("name", PREDICTED)
def test_forest_size(report, forest_of, name, data):
    """Ours is all that a fit and a prediction leave allocated; scikit-learn's is its trees' arrays alone."""
    predict(forest_of(OURS), data.X_test)
    tracemalloc.start()
    ours = fit_predictor(OURS, data)
    predict(ours, data.X_test)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    theirs = forest_of(SCIKIT_LEARN)
    states = (tree.tree_.__getstate__() for tree in theirs.estimators_)
    sizes = {
        "in memory": (held, sum(state["nodes"].nbytes + state["values"].nbytes for state in states)),
        "pickled": (len(pickle.dumps(ours)), len(pickle.dumps(theirs))),
    }
    for kind, (own, peer) in sizes.items():
        row = {"set": name, OURS: own / 1e6, SCIKIT_LEARN: peer / 1e6, "share": own / peer}
        report.add_row(f"Forest of 100 trees: MB {kind}", row)
