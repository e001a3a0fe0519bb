"""Runs a test module's `digests()` as compiled for narrower instruction sets."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fastboost_kernels.cpu import simd

OTHER_CPUS = {"generic": ("", 2), "haswell": ("+avx2,+fma,+bmi2,+popcnt", 4)}


def digests_on(cpu, module):
    features, n_lanes = OTHER_CPUS[cpu]
    if features and not set(features.split(",")) <= set(simd.CPU_FEATURES):
        pytest.skip("this CPU cannot run AVX2 code")
    lanes, *digests = subprocess.check_output(
        [sys.executable, "-c", f"import other_cpus as o, {module} as t; print(o.simd.LANES, *t.digests())"],
        cwd=Path(__file__).parent,
        env=os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features},
        text=True,
    ).split()
    assert int(lanes) == n_lanes
    return digests
