"""The kernels give the same bits when they are compiled for narrower instruction sets."""

import functools
import json
import os
import subprocess
import sys

import pytest
import test_booster_bits
import test_grower_bits
import test_neighbor_search
import test_packed_safety
import test_shapley
import test_stagewise_kernels

from fastboost_kernels.cpu import simd
from fastboost_kernels.cpu.neighbors import vectors


@functools.cache
def digests():
    modules = test_booster_bits, test_grower_bits, test_shapley, test_stagewise_kernels
    return {module.__name__: list(module.digests()) for module in modules}


@pytest.mark.parametrize(
    ("cpu", "features", "widths"), [("generic", "", [2, 8]), ("haswell", "+avx2,+fma,+bmi2,+popcnt", [4, 16])]
)
def test_instruction_set(cpu, features, widths):
    """In one process for each: its start takes as long as a check."""
    if features and not set(features.split(",")) <= set(simd.CPU_FEATURES):
        pytest.skip("this CPU cannot run AVX2 code")
    variables = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert json.loads(subprocess.check_output([sys.executable, __file__], env=variables)) == [
        widths,
        digests(),
    ]


if __name__ == "__main__":
    test_neighbor_search.check_each_table()  # these two compare with NumPy's bits
    test_packed_safety.check_each_way_of_reading()
    json.dump([[simd.LANES, vectors.PANEL], digests()], sys.stdout)
