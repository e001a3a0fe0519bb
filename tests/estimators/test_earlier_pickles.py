"""Each file in saved/ holds a release's estimators, fitted on generated rows, and their answers for a few."""

import gzip
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastboost


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_models_answer_as_they_did(release, tmp_path):
    saved = Path(__file__).with_name("saved") / f"{release}.pickle.gz"
    X, models = pickle.loads(gzip.decompress(saved.read_bytes()))
    assert len(models) > 20
    for name, (model, method, expected) in models.items():
        fastboost.save(model, tmp_path / name)
        for copy in model, pickle.loads(pickle.dumps(model)), fastboost.load(tmp_path / name):
            found = getattr(copy, method)(X)
            if name.startswith(("Stacking", "Blending", "Auto")):  # BLAS's last bits depend on the processor
                assert_allclose(found, expected, rtol=1e-9, err_msg=name)
            else:
                assert_array_equal(found, expected, err_msg=name)
