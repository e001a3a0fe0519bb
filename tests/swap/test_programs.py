"""`python -m fastboost` runs unedited programs as `python` does."""

import subprocess
import sys

import pytest

from fastboost.swap import launch

CHILDREN = """
import multiprocessing
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

class Small(RandomForestClassifier):
    def fit(self, X, y):
        return super().fit(X[::2], y[::2])

def fitted(model):
    return RandomForestClassifier.__module__.partition(".")[0], model.fit(*load_iris(return_X_y=True))

if __name__ == "__main__":
    _, expected = fitted(Small(3, random_state=0))
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            [(library, model)] = pool.map(fitted, [Small(3, random_state=0)])
        print(library, type(model) is Small, all(model.feature_importances_ == expected.feature_importances_))
"""
INSIDE_OTHERS = """
import numpy as np
from sklearn import cluster, ensemble, feature_selection, impute, manifold, neighbors, semi_supervised

X = np.random.default_rng(0).normal(size=(40, 3))
y = (X[:, 0] > 0) * 1
for result in (
    ensemble.IsolationForest(n_estimators=3, random_state=0).fit(X).score_samples(X),
    ensemble.RandomTreesEmbedding(3, random_state=0).fit_transform(X).indices,
    neighbors.LocalOutlierFactor(5).fit(X).negative_outlier_factor_,
    neighbors.KNeighborsTransformer().fit_transform(X).data,
    neighbors.kneighbors_graph(X, 3).indices,
    manifold.TSNE(perplexity=5, max_iter=250, random_state=0).fit_transform(X[:12]),
    manifold.Isomap(eigen_solver="dense").fit(X).transform(X),
    impute.KNNImputer().fit_transform(np.where(X > 1, np.nan, X)),
    feature_selection.mutual_info_classif(X, y, random_state=0),
    feature_selection.mutual_info_regression(X, X[:, 0], random_state=0),
    cluster.DBSCAN(1).fit_predict(X),
    cluster.OPTICS().fit_predict(X),
    semi_supervised.LabelSpreading("knn").fit(X, np.where(X[:, 1] > 1, -1, y)).label_distributions_,
):
    print(result.tolist())
"""
SURROUNDINGS = """
import atexit, sys
print(__name__, __file__, __package__, __spec__ and __spec__.name, sys.argv, sys.path[0], sorted(vars()))
atexit.register(lambda: print(vars(sys.modules["__main__"]) is globals()))
"""


def outcome(folder, *arguments):
    """The output, errors and status of `python`."""
    run = subprocess.run(
        [sys.executable, *arguments], cwd=folder, text=True, capture_output=True, timeout=120
    )
    return run.stdout, run.stderr, run.returncode


def plain_and_launched(folder, *arguments):
    """The launcher is spared the patch, whose imports take seconds."""
    (folder / "launcher.py").write_text("from fastboost.swap.launch import main\nmain(lambda: None)")
    return outcome(folder, *arguments), outcome(folder, "-m", "launcher", *arguments)


def test_child_processes_are_patched(tmp_path):
    (tmp_path / "program.py").write_text(CHILDREN)
    output, errors, _ = outcome(tmp_path, "-m", "fastboost", "program.py")
    assert output == "fastboost True True\n" * 3, errors


def test_other_estimators_that_use_replaced_classes_answer_as_before(tmp_path, capsys):
    exec(INSIDE_OTHERS, {})
    assert outcome(tmp_path, "-m", "fastboost", "-c", INSIDE_OTHERS) == (capsys.readouterr().out, "", 0)


@pytest.mark.parametrize(
    ("target", "ending", "status"),
    [(["app/__main__.py"], "1 / 0", 1), (["-m", "app"], "sys.exit(3)", 3), (["app"], "", 0)],
)
def test_a_program_cannot_tell_the_difference(tmp_path, target, ending, status):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(SURROUNDINGS + ending)
    plain, swapped = plain_and_launched(tmp_path, *target, "-h", "two words")
    assert plain[2] == status
    assert swapped == plain


@pytest.mark.parametrize("arguments", [[], ["-m"], ["--fast", "program.py"]])
def test_bad_arguments_get_the_usage(monkeypatch, capsys, arguments):
    monkeypatch.setattr(sys, "argv", ["fastboost", *arguments])
    with pytest.raises(SystemExit, match="2"):
        launch.main(pytest.fail)
    assert capsys.readouterr().err.startswith("usage: python -m fastboost")


def test_a_missing_script_is_named(tmp_path):
    plain, swapped = plain_and_launched(tmp_path, "missing.py")
    assert swapped == plain
