"""PyTorch is optional."""

import subprocess
import sys

SCRIPT = """
import sys
from fastboost import *
print("torch" in sys.modules)
sys.modules["torch"] = None
from fastboost import SnapshotEnsembleClassifier
"""


def test_only_the_neural_package_needs_torch_and_it_says_what_to_install():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert run.stdout.strip() == "False"
    assert "pip install '.[torch]'" in run.stderr
