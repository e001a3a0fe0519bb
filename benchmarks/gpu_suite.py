"""All that needs a real GPU: the device tests, the same under compute-sanitizer, and the benchmarks."""

import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ENVIRONMENT = os.environ | {"FASTBOOST_TEST_GPU": "1"}
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
TESTS = [path for path in sorted(Path("tests/cuda").glob("test_*.py")) if path.stem != "test_cuda_compiles"]
# The estimators' tests only repeat the kernels on more rows, and these losses mostly run CuPy's sort.
SANITIZED = [path for path in TESTS if not re.search("estimators|ensemble|devices", path.stem)]
UNSORTED = ["-k", "not (test_cuda_boosting and (quantile or absolute or huber))"]
BENCHMARKS = "gpu_boosting.py", "gpu_forests.py", "gpu_neighbors.py"


def passes(command: list[str], at_once: bool = False) -> bool:
    """Commands that run at once keep their output together."""
    started = time.perf_counter()
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} if at_once else {}
    done = subprocess.run(command, env=ENVIRONMENT, text=True, **output)
    print(f"{done.stdout or ''}{' '.join(command)}: {time.perf_counter() - started:.0f} s\n", flush=True)
    return done.returncode == 0


def all_pass(commands: list[list[str]]) -> bool:
    """Side by side, since tests spend most of their time compiling."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda command: passes(command, at_once=True), commands)))


outcomes = [all_pass([[*PYTEST, str(path)] for path in TESTS])]
if shutil.which("compute-sanitizer"):
    sanitizer = ["compute-sanitizer", "--error-exitcode=1"]
    outcomes.append(all_pass([[*sanitizer, *PYTEST, str(path), *UNSORTED] for path in SANITIZED]))
outcomes += [passes([sys.executable, f"benchmarks/{name}", *sys.argv[1:]]) for name in BENCHMARKS]
sys.exit(not all(outcomes))
