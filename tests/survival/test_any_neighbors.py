"""Any rows, held in any way, under any metric: the neighbour estimators answer as a full sort does."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from any_tables import WEIGHTS, seeded
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference_neighbors import TABLES, all_distances
from scipy import sparse
from scipy.spatial.distance import cdist

import fastboost as fb
from fastboost_kernels.neighbors import Metric

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore:cannot use tree", "ignore:Mind that", "ignore:Precomputed sparse"
)
TAME = ["normal", "grid", "decimals", "mostly zero", "flags", "copies"]  # for scikit-learn's arithmetic
DENSE = [np.array, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2], np.ndarray.tolist]
FRAMES = [pd.DataFrame, lambda X: pl.DataFrame(X, orient="row")]
SPARSE = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
TREES = ["kd_tree", "ball_tree"]


class Distance(NamedTuple):
    parameters: dict
    kernel: Metric | None = None
    trees: list = TREES
    takes_sparse: bool = False


DISTANCES = {
    "euclidean": Distance({}, Metric.EUCLIDEAN, takes_sparse=True),
    "cosine": Distance({"metric": "cosine"}, Metric.COSINE, [], True),
    "manhattan": Distance({"p": 1}, Metric.MANHATTAN),
    "chebyshev": Distance({"p": np.inf}, Metric.CHEBYSHEV),
    "squared": Distance({"metric": "sqeuclidean"}, Metric.SQUARED, []),
    "minkowski": Distance({"p": 3.5}, Metric.MINKOWSKI),
    "sparse_manhattan": Distance({"metric": "cityblock"}, takes_sparse=True),
    "fractional": Distance({"metric": "minkowski", "p": 0.5}, trees=[]),
    "canberra": Distance({"metric": "canberra"}, trees=["ball_tree"]),
    "hamming": Distance({"metric": "hamming"}, trees=["ball_tree"]),
    "precomputed": Distance({"metric": "precomputed"}, trees=[]),
}


class Search(NamedTuple):
    parameters: dict
    rows: Any
    queries: Any  # or None, for each row without itself
    distances: np.ndarray  # (n_queries, n_rows)
    is_candidate: np.ndarray

    def nearest(self, k, among=True):
        """Ties go to the lower row."""
        found = np.lexsort((self.distances, ~(self.is_candidate & among)))[:, :k]
        return np.take_along_axis(self.distances, found, axis=1), found


def narrowed(draw, X):
    """In any type that holds its values."""
    with np.errstate(all="ignore"):
        X = X.astype(np.float32).astype(float) if abs(X).max() < 1e30 and draw(st.booleans()) else X
        kinds = [kind for kind in ("f8", "f4", "i8", "i1", "?") if (X.astype(kind) == X).all()]
    return X.astype(draw(st.sampled_from(kinds)))


def reference_distances(distance, queries, rows, is_sparse):
    power = {"p": distance.parameters["p"]} if "p" in distance.parameters else {}
    if distance.kernel is None:
        return cdist(queries.astype(float), rows.astype(float), distance.parameters["metric"], **power)
    return all_distances(queries, rows, distance.kernel, is_sparse=is_sparse, **power)


def drawn_search(draw, distance):
    rng, asks_for_own = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.booleans())
    n_rows = draw(st.sampled_from([7, 70] if asks_for_own else [7, 70, 1100]))
    table = TABLES[draw(st.sampled_from(TAME if distance.kernel is None else list(TABLES)))]
    X = table(rng, rng.normal(size=(n_rows + 9, draw(st.sampled_from([1, 2, 3, 9, 20])))))
    rows = narrowed(draw, X[:n_rows])
    queries = rows if asks_for_own else narrowed(draw, X[-draw(st.sampled_from([1, 12])) :])
    forms = DENSE + SPARSE * distance.takes_sparse
    holder = draw(st.sampled_from(forms + FRAMES))
    asker = holder if holder in FRAMES else draw(st.sampled_from(forms))
    parameters = distance.parameters | {
        "algorithm": draw(st.sampled_from(["auto", "brute", *distance.trees])),
        "leaf_size": draw(st.sampled_from([1, 30, 10**4])),
        "n_jobs": draw(st.sampled_from([None, 1])),
    }
    if parameters.get("metric") == "precomputed":
        expected = queries = cdist(queries, rows)
        rows = cdist(rows, rows)
    else:
        expected = reference_distances(distance, queries, rows, holder in SPARSE)
    rows, queries = holder(rows), asker(queries)
    # Where the last bit is not NumPy's, the ties are those of the model's own distances.
    found = np.stack(fb.NearestNeighbors(**parameters).fit(rows).radius_neighbors(queries, np.inf)[0])
    is_exact = distance.kernel not in (None, Metric.MINKOWSKI)
    assert_allclose(found, expected, rtol=0 if is_exact else 1e-12, atol=0 if is_exact else 1e-322)
    is_candidate = ~np.eye(n_rows, dtype=bool) if asks_for_own else np.ones(found.shape, bool)
    return Search(parameters, rows, None if asks_for_own else queries, found, is_candidate)


def counts_up_to(most):
    return st.sampled_from(sorted({min(k, most) for k in (1, 2, 5, 40, most)}))


def assert_graph(graph, distances, rows, mode, shape):
    assert graph.shape == shape
    assert_array_equal(np.diff(graph.indptr), list(map(len, rows)))
    assert_array_equal(graph.indices, np.concatenate(rows))
    assert_array_equal(graph.data, np.concatenate(distances) if mode == "distance" else 1)


@pytest.mark.parametrize("distance", DISTANCES.values(), ids=DISTANCES)
@seeded(8)
@given(data=st.data(), mode=st.sampled_from(["distance", "connectivity"]), is_sorted=st.booleans())
def test_neighbors_radii_and_graphs(distance, data, mode, is_sorted):
    search = drawn_search(data.draw, distance)
    k, shape = data.draw(counts_up_to(int(search.is_candidate[0].sum()))), search.distances.shape
    model = fb.NearestNeighbors(n_neighbors=k, **search.parameters).fit(search.rows)
    nearest = search.nearest(k)
    for found, expected in zip(model.kneighbors(search.queries), nearest, strict=True):
        assert_array_equal(found, expected, strict=True)
    assert_graph(model.kneighbors_graph(search.queries, mode=mode), *nearest, mode, shape)

    edge = nearest[0][:, -1]  # a row that lies on the radius is within it
    radius = data.draw(st.sampled_from([0, edge[0], edge, np.nextafter(edge, 0)]))
    is_within = search.is_candidate & (search.distances <= np.reshape(radius, (-1, 1)))
    rows = list(map(np.flatnonzero, is_within))
    if is_sorted := is_sorted and mode == "distance":
        rows = [own[far[own].argsort(kind="stable")] for own, far in zip(rows, search.distances, strict=True)]
    within = [far[own] for own, far in zip(rows, search.distances, strict=True)], rows
    found = model.radius_neighbors(search.queries, radius, sort_results=is_sorted)
    assert [[one.tolist() for one in part] for part in found] == [[o.tolist() for o in p] for p in within]
    assert_graph(model.radius_neighbors_graph(search.queries, radius, mode, is_sorted), *within, mode, shape)


def by_rank(distances):
    return 1 / (1 + np.arange(distances.shape[1])) + (distances == 0)


@np.errstate(all="ignore")
def says_of(weights, distances):
    if weights == "distance":  # in units of the nearest: exact matches take it all
        return np.where(distances == distances[:, :1], 1, distances[:, :1] / distances)
    return by_rank(distances) if callable(weights) else np.ones(distances.shape)


@pytest.mark.parametrize("distance", DISTANCES.values(), ids=DISTANCES)
@seeded(6)
@given(data=st.data(), weights=st.sampled_from(["uniform", "distance", by_rank]), seed=st.integers(0, 99))
def test_votes(distance, data, weights, seed):
    search, rng = drawn_search(data.draw, distance), np.random.default_rng(seed)
    n_rows = search.distances.shape[1]
    weight = data.draw(st.sampled_from(WEIGHTS))(rng, n_rows)
    own_say = np.ones(n_rows) if weight is None else weight
    k = data.draw(counts_up_to(int((search.is_candidate & (own_say > 0)).sum(axis=1).min())))
    distances, rows = search.nearest(k, own_say > 0)
    says = says_of(weights, distances) * own_say[rows]
    says /= says.sum(axis=1, keepdims=True)

    shape = n_rows, *data.draw(st.sampled_from([(), (2,)]))
    y, labels = rng.normal(size=shape), rng.choice(["oak", "fir", "yew"], shape)
    regressor, classifier = (
        kind(k, weights=weights, **search.parameters).fit(search.rows, targets, weight)
        for kind, targets in ((fb.KNeighborsRegressor, y), (fb.KNeighborsClassifier, labels))
    )
    assert_allclose(regressor.predict(search.queries), np.einsum("qk,qk...->q...", says, y[rows]), atol=1e-12)
    shares, predicted = classifier.predict_proba(search.queries), classifier.predict(search.queries)
    outputs = (
        zip(labels.T, shares, predicted.T, strict=True) if y.ndim == 2 else [(labels, shares, predicted)]
    )
    for own_labels, own_shares, own_predicted in outputs:
        classes = np.unique(own_labels)
        votes = np.einsum("qk,qkc->qc", says, own_labels[rows][..., None] == classes)
        assert_allclose(own_shares, votes, atol=1e-12)
        assert_array_equal(own_predicted, classes[own_shares.argmax(axis=1)])
