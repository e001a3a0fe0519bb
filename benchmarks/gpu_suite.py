"""All that needs a real GPU: the device tests, the same under compute-sanitizer, and the benchmark."""

import os
import shutil
import subprocess
import sys

PYTEST = [sys.executable, "-m", "pytest", "tests/cuda", "-q", "--ignore=tests/cuda/test_cuda_compiles.py"]
SANITIZED = [
    "-k",
    "not estimators and not quantile and not absolute and not huber",
]  # those mostly run CuPy's sort

commands = [PYTEST]
if shutil.which("compute-sanitizer"):
    commands.append(["compute-sanitizer", "--error-exitcode=1", *PYTEST, *SANITIZED])
commands.append([sys.executable, "benchmarks/gpu_boosting.py", *sys.argv[1:]])
environment = os.environ | {"FASTBOOST_TEST_GPU": "1"}
sys.exit(any([subprocess.run(command, env=environment).returncode for command in commands]))
