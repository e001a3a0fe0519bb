"""Files with right checksums and wrong contents give an error, never a crash, hang or huge allocation."""

import contextlib
import json
import os
import warnings

import numpy as np
import pytest
import specimens
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fastboost as fb
from fastboost.model_files import ModelFileError, arrays, container, writing
from fastboost.model_files.tree_checks import check_forest
from fastboost_kernels.packed import CATEGORICAL

_N_EXAMPLES = int(os.environ.get("FASTBOOST_FUZZ_EXAMPLES", 400))
_WHOLE = [0, 1, 2, 3, 4, 5, 63, 64, 89, 90, 255, 4096, 2**20, 2**31 - 1, 2**62, -1, -2, -4, -(2**31)]
_REAL = [0.0, 0.5, 1.0, 3.0, -1.0, 1e9, 1e308, -1e308, 5e-324, np.inf, -np.inf, np.nan]
_VALUES = [
    *_WHOLE,
    *_REAL,
    None,
    True,
    False,
    "",
    "<f4",
    "<i8",
    "|u1",
    ">f8",
    "|O",
    "F",
    [],
    [0],
    {"tuple": []},
]


class Draft:
    """A file's contents, to be edited."""

    def __init__(self, model):
        self.blocks = [np.array(block) for block in writing.blocks_of(model)]
        self.description = json.loads(self.blocks[0].tobytes())
        self.objects = self.description["objects"]

    def fields(self, kind):
        return next(entry["fields"] for entry in self.objects if entry["kind"] == kind)

    def data(self, fields):
        return self.blocks[fields["data"]["block"]].view(arrays.dtype_named(fields["dtype"]))

    def array(self, kind, field):
        return self.data(self.objects[self.fields(kind)[field]["object"]]["fields"])

    def load(self, path):
        container.write(path, [json.dumps(self.description).encode(), *self.blocks[1:]])
        return fb.load(path)


@pytest.fixture(autouse=True)
def _without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def _places(holder):
    for key, held in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(held, dict | list):
            yield from _places(held)


def _change_a_value(draft, random):
    holder, key = random.choice(list(_places(random.choice(draft.objects))))
    if key in ("object", "block") or random.random() < 0.2:
        other, its_key = random.choice(list(_places(random.choice(draft.objects))))
        holder[key] = (
            random.randrange(len(draft.objects))
            if key == "object"
            else json.loads(json.dumps(other[its_key]))
        )
    elif random.random() < 0.1:
        del holder[key]
    elif type(holder[key]) is int:
        holder[key] = random.choice([*_WHOLE, holder[key] + 1, holder[key] - 1])
    else:
        holder[key] = random.choice(_VALUES)


def _change_an_array(draft, random):
    listed = [entry["fields"] for entry in draft.objects if entry["kind"] == "array"]
    listed = [fields for fields in listed if fields["dtype"] != "|O" and 0 not in fields["shape"]]
    fields = random.choice(listed + [one for one in listed if one["dtype"] == "node"] * 5)
    data = draft.data(fields)
    if random.random() < 0.15:
        n_rows = random.choice([0, fields["shape"][0] - 1, fields["shape"][0] + 1])
        resized = np.resize(data, n_rows * len(data) // fields["shape"][0])
        fields["shape"][0], draft.blocks[fields["data"]["block"]] = n_rows, resized.view(np.uint8)
        return
    data = data[random.choice(data.dtype.names)] if data.dtype.names else data
    at = random.randrange(len(data)) if random.random() < 0.9 else slice(None)
    wrong = random.choice(_REAL if data.dtype.kind == "f" else [*_WHOLE, *range(-3, 30)])
    data[at] = random.choice([np.array(wrong).astype(data.dtype), random.choice(data)])


def _use(model, name):
    """Any exception will do."""
    X, y = specimens.data_of(name)
    size = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
    uses = [lambda method=method: specimens.answers(model, X, [method]) for method in specimens.METHODS]
    uses += [
        lambda: model.predict(X[:1]),
        lambda: (model.feature_importances_, model.tree_.max_depth),
        lambda: [(member.predict(X[:, :1]), member.tree_) for member in np.ravel(model.estimators_)],
        lambda: [
            member.predict(np.zeros((9, member.n_features_in_))) for member in np.ravel(model.estimators_)
        ],
        lambda: model._compute_partial_dependence_recursion(np.zeros((2, 1)), np.array([1])),
        lambda: model.set_params(warm_start=True, **{size: 4}).fit(X, y).predict(X),
    ]
    for use in uses:
        with contextlib.suppress(Exception):
            use()


def test_random_edits_are_refused_or_harmless(tmp_path):
    names, outcomes = [name for name in specimens.NAMES if "Auto" not in name], []

    @settings(
        max_examples=_N_EXAMPLES, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.sampled_from(names), st.randoms(use_true_random=True))
    def edit(name, random):
        draft = Draft(specimens.fitted(name))
        with warnings.catch_warnings(action="ignore"):
            random.choice([_change_a_value, _change_an_array])(draft, random)
            try:
                model = draft.load(tmp_path / "model")
            except ModelFileError:
                outcomes.append("refused")
            else:
                outcomes.append("opened")
                _use(model, name)

    edit()
    assert min(outcomes.count("refused"), outcomes.count("opened")) > _N_EXAMPLES / 10


_PACKED, _FOREST = "trees.PackedForest", "trees.Forest"


@pytest.mark.parametrize(
    ("name", "kind", "field", "at", "value", "message"),
    [
        ("RandomForestRegressor", _PACKED, "nodes.link", 0, 0, "children must follow"),
        ("RandomForestRegressor", _PACKED, "nodes.link", 0, 2**31 - 1, "children must follow"),
        ("RandomForestRegressor", _PACKED, "nodes.link", 0, 3, "one parent"),
        ("RandomForestRegressor", _PACKED, "nodes.link", -1, 999, "details"),
        ("RandomForestRegressor", _PACKED, "nodes.column", 0, 16, "below 4"),
        ("RandomForestRegressor", _PACKED, "nodes.column", 0, -1, r"n \+ 1 leaves"),
        ("RandomForestRegressor", _PACKED, "nodes.column", 0, CATEGORICAL, "categorical column"),
        ("RandomForestRegressor", _PACKED, "nodes.number", 0, np.nan, "NaN"),
        ("RandomForestRegressor", _PACKED, "tree_start", 1, -(2**63), "tree_start"),
        ("RandomForestRegressor", _PACKED, "detail_start", 1, 10**6, "detail_start"),
        ("RandomForestRegressor", _PACKED, "sets", 0, 2**31 - 1, "set of categories"),
        ("RandomForestRegressor", _PACKED, "sets", slice(2), [-1, 2**31 - 1], "only levels"),
        ("RandomForestRegressor", _PACKED, "points", 0, 255, "points"),
        ("RandomForestRegressor", _PACKED, "n_points", 0, 999, "points must have shape"),
        ("pure_tree", _PACKED, "nodes.link", -1, -4, "one of the classes"),
        ("forest_of_two_targets", _PACKED, "nodes.link", -1, -1, "one of the classes"),
        ("forest_out_of_bag", "trees.Sampling", "weight", slice(None), 0, "all zeros"),
        ("bag_of_columns", "trees.Origin", "columns", slice(None), 0, "those it splits on"),
        ("HistGradientBoostingClassifier", _FOREST, "left", 0, 0, "children must follow"),
        ("HistGradientBoostingClassifier", _FOREST, "feature", 0, 4, "feature"),
        ("HistGradientBoostingClassifier", _FOREST, "tree_output", 0, 3, "tree_output"),
        ("HistGradientBoostingClassifier", _FOREST, "category_start", 1, 999, "category_start"),
        ("KNeighborsClassifier", "neighbors.Ballots", "values", 0, 3, "values"),
        ("KNeighborsClassifier", "neighbors.Rows", "rows", 0, np.nan, "finite"),
        ("sparse_neighbors", "csr_array", "indices", 0, 4, "indices"),
        ("sparse_neighbors", "csr_array", "indptr", 1, 10**6, "indptr"),
        ("AdaBoostRegressor", "AdaBoostRegressor", "estimator_weights_", 0, np.nan, "estimator_weights_"),
    ],
)
def test_a_wrong_index_is_named(name, kind, field, at, value, message, tmp_path):
    draft, (field, _, part) = Draft(specimens.fitted(name)), field.partition(".")
    (draft.array(kind, field)[part] if part else draft.array(kind, field))[at] = value
    with pytest.raises(ModelFileError, match=message):
        draft.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "kind", "field", "value", "message"),
    [
        ("DecisionTreeRegressor", _PACKED, "n_values", 10**9, "details must have shape"),
        ("DecisionTreeRegressor", "DecisionTreeRegressor", "n_features_in_", 10**12, "n_features_in_"),
        ("DecisionTreeRegressor", "DecisionTreeRegressor", "_trees", {"object": 0}, "must be Trees"),
        ("DecisionTreeRegressor", "DecisionTreeRegressor", "_trees", {"object": 999}, "number"),
        (
            "DecisionTreeRegressor",
            "DecisionTreeRegressor",
            "max_depth",
            {"constant": "trees.Trees"},
            "be a value",
        ),
        (
            "DecisionTreeRegressor",
            "DecisionTreeRegressor",
            "max_depth",
            {"constant": "os.getcwd"},
            "not know",
        ),
        ("DecisionTreeRegressor", "inputs.Levels", "level_of", {"dict": [["a"], [2**40]]}, "numbered"),
        ("DecisionTreeRegressor", "array", "shape", [2**40], "length"),
        ("KNeighborsClassifier", "array", "dtype", "<M8[0s]", "not a dtype"),
        ("KNeighborsClassifier", "neighbors.Ballots", "n_columns", 2**40, "n_columns"),
        ("KNeighborsClassifier", "neighbors.Search", "_plain_shape", {"tuple": [3]}, "plain_shape"),
        ("KNeighborsClassifier", "neighbors.Search", "_schema", None, "hide methods"),
        ("KNeighborsClassifier", "neighbors.Plan", "cell_rows", 0, "cell_rows"),
        ("GradientBoostingClassifier", "GradientBoostingClassifier", "n_classes_", 9, "n_classes_"),
        ("boosted_columns", "boosting.LinearPath", "n_rounds", 2**40, "shape"),
    ],
)
def test_a_wrong_field_is_named(name, kind, field, value, message, tmp_path):
    draft = Draft(specimens.fitted(name))
    draft.fields(kind)[field] = value
    with pytest.raises(ModelFileError, match=message):
        draft.load(tmp_path / "model")


@pytest.mark.parametrize(("n_held", "count", "message"), [(2, 100, "too many times"), (1, 1000, "nest")])
def test_objects_cannot_multiply_or_nest_without_end(n_held, count, message, tmp_path):
    draft = Draft(np.float64(0))
    for last in range(count):
        fields = {"models": {"tuple": [{"object": last}] * n_held}, "weights": None}
        draft.objects.append({"kind": "auto.Layer", "fields": fields})
    draft.description["model"] = {"dict": [[{"object": count}], [0]]}
    with pytest.raises(ModelFileError, match=message):
        draft.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("value", "kind", "field", "wrong"),
    [(range(3), "range", "stop", 2**40), (np.zeros((0, 1, 1)), "array", "shape", [2**20, 2**20, 0])],
)
def test_a_value_cannot_be_small_only_in_the_file(value, kind, field, wrong, tmp_path):
    draft = Draft(value)
    draft.fields(kind)[field] = wrong
    with pytest.raises(ModelFileError, match=r"at most|too great"):
        draft.load(tmp_path / "model")


def test_a_generators_position_is_checked(tmp_path):
    draft = Draft(np.random.RandomState(0))
    draft.fields("RandomState")["state"]["dict"][1][1]["dict"][1][1] = 10**9
    with pytest.raises(ModelFileError, match="pos"):
        draft.load(tmp_path / "model")


def test_a_forest_is_checked_against_its_columns_and_outputs():
    forest = specimens.fitted("HistGradientBoostingClassifier")._model.forest
    check_forest(forest, 4, 3)
    strided = forest._replace(left=forest.left.repeat(2)[::2])
    for arguments in (
        (forest, 1, 3),
        (forest, 4, 2),
        (strided, 4, 3),
        (forest._replace(gain=forest.gain[1:]), 4, 3),
    ):
        with pytest.raises(ValueError):
            check_forest(*arguments)
