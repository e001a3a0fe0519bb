"""The files in saved/ open in every release, and what is stored does not change without a migration."""

import json
from collections import defaultdict

import numpy as np
import pytest
import specimens
from make_saved import SAVED
from numpy.testing import assert_allclose, assert_array_equal

import fastboost as fb
from fastboost.model_files import ModelFileError, container, own_kinds, versions

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
_VERSIONS = range(1, versions.current_version() + 1)
_ADVICE = "Add a migration in fastboost/model_files/versions.py, and run tests/model_files/make_saved.py."


def _expected(version):
    return np.load(SAVED / str(version) / "answers.npz")


def _assert_as_then(found, expected, message):
    """Another processor's BLAS rounds differently."""
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, rtol=1e-9, atol=1e-11, err_msg=message)
    else:
        assert_array_equal(found, expected, message)


@pytest.mark.parametrize("version", _VERSIONS)
def test_saved_models_answer_as_they_did(version):
    expected, asked = _expected(version), defaultdict(list)
    for name, _, method in (key.partition(".") for key in expected):
        asked[name].append(method)
    assert len(asked) > 50
    for name in asked.keys() - {"parts", "network"}:
        model = fb.load(SAVED / str(version) / f"{name}.fastboost")
        found = specimens.answers(model, specimens.data_of(name)[0][:8], asked[name])
        for method in asked[name]:
            _assert_as_then(found[method], expected[f"{name}.{method}"], f"{name}.{method}")
    parts, _ = fb.load(SAVED / str(version) / "parts.fastboost")
    for number, (part, (_, X)) in enumerate(zip(parts, specimens.rare_parts()[0], strict=False)):
        _assert_as_then(part.predict(X[:8]), expected[f"parts.{number}"], repr(part))


@pytest.mark.parametrize("version", _VERSIONS)
def test_a_saved_network_answers_as_it_did(version):
    pytest.importorskip("torch")
    model = fb.load(SAVED / str(version) / "network.fastboost")
    assert_allclose(model.predict_proba(specimens.NUMBERS[:8]), _expected(version)["network"], atol=1e-5)
    assert _stored([_described(version, "network")], "neural.") == _stored(
        [specimens.description(specimens.network())], "neural."
    )


def _described(version, name):
    return json.loads(container.read(SAVED / str(version) / f"{name}.fastboost")[1][0].tobytes())


def _stored(descriptions, prefix=tuple(own_kinds.KINDS)):
    """Each of our kinds' fields."""
    objects = (entry for one in descriptions for entry in one["objects"] if entry["kind"].startswith(prefix))
    return {(entry["kind"], field) for entry in objects for field in ["", *entry["fields"]]}


def test_what_is_stored_has_not_changed_since_the_last_migration():
    """A timed search keeps other members from run to run, so those are taken from `rare_parts`."""
    version = versions.current_version()
    then = _stored(_described(version, name) for name in [*specimens.NAMES, "parts"])
    now = _stored(
        map(specimens.description, [*map(specimens.fitted, specimens.NAMES), specimens.rare_parts()])
    )
    assert now == then, _ADVICE


def test_every_kind_of_ours_has_a_saved_file():
    saved = _stored(_described(versions.current_version(), name) for name in [*specimens.NAMES, "parts"])
    assert own_kinds.KINDS.keys() - {kind for kind, _ in saved} == {
        "boosting.LossObject"
    }  # which needs trust
    assert own_kinds.KINDS.keys() >= set(specimens.ESTIMATORS)


def test_migrations_run_in_order_from_the_files_version(tmp_path, monkeypatch):
    def deepen(name, fields):
        return "ExtraTreeRegressor", fields | {"max_depth": fields["max_depth"] + 1}

    def double(name, fields):
        return name, fields | {"max_depth": 2 * fields["max_depth"]}

    for name, migration in ("first", deepen), ("second", double):
        fb.save(fb.DecisionTreeRegressor(max_depth=3), tmp_path / name)
        monkeypatch.setattr(versions, "MIGRATIONS", [*versions.MIGRATIONS, migration])
    first, second = fb.load(tmp_path / "first"), fb.load(tmp_path / "second")
    assert (type(first), first.max_depth) == (fb.ExtraTreeRegressor, 8)
    assert (type(second), second.max_depth) == (fb.DecisionTreeRegressor, 6)
    monkeypatch.undo()
    with pytest.raises(ModelFileError, match="newer"):
        fb.load(tmp_path / "second")
