"""The compile cache never serves the wrong code, and kernels run without it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastboost_kernels

_PROBE = """
from .compiler import kernel
from .inlined import answer

@kernel
def ask() -> int:
    return answer()
"""
_HELPER = "from .compiler import helper\n@helper\ndef answer():\n    return {}\n"


@pytest.fixture
def folder(tmp_path):
    """`cpu/` in a copy of the package, with a kernel that returns what a helper in another file does: 1."""
    package = tmp_path / "fastboost_kernels"
    shutil.copytree(
        Path(fastboost_kernels.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "cpu/probe.py").write_text(_PROBE)
    (package / "cpu/inlined.py").write_text(_HELPER.format(1))
    return package / "cpu"


def answer_and_cache_hits(folder, after_import="", **variables):
    script = f"from fastboost_kernels.cpu.probe import ask\n{after_import}\n"
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", script + "print(ask(), ask._compiled.cache_hits)"],
        cwd=folder.parent.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": "", "NUMBA_CACHE_LOCATOR_CLASSES": ""} | variables,
    )
    return tuple(map(int, output.split()))


def test_a_helper_in_another_file_is_not_run_stale_though_it_changed_under_a_running_process(folder):
    upgrade = f"open({str(folder / 'inlined.py')!r}, 'w').write({_HELPER.format(2)!r})"
    assert answer_and_cache_hits(folder, upgrade) == (1, 0)
    assert answer_and_cache_hits(folder) == (2, 0)
    assert answer_and_cache_hits(folder) == (2, 1)


@pytest.mark.parametrize(
    ("line", "expression"), [("from ..far import N", "N"), ("from .. import (\n    far,\n)", "far.N")]
)
def test_a_kernel_is_compiled_again_only_for_a_file_that_it_reaches(folder, line, expression):
    (folder / "inlined.py").write_text(f"{line}\n{_HELPER.format(expression)}")
    for number in 1, 2:
        (folder.parent / "far.py").write_text(f"N = {number}")
        assert answer_and_cache_hits(folder) == (number, 0)
    (folder / "unrelated.py").touch()
    assert answer_and_cache_hits(folder) == (2, 1)


def test_a_cached_kernel_runs_without_setting_up_the_compiler(folder):
    answer_and_cache_hits(folder)
    is_set_up = "import sys; ask(); print(int('numba.np.polynomial.polynomial_functions' in sys.modules))"
    assert answer_and_cache_hits(folder, is_set_up) == (0, 1, 1)
    assert answer_and_cache_hits(folder, is_set_up, NUMBA_CACHE_DIR=str(folder / "empty")) == (1, 1, 0)


def test_unlike_cpus_share_no_file(folder):
    answer_and_cache_hits(folder, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    answer_and_cache_hits(folder, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="-crc32")
    assert len(list(folder.glob("__pycache__/*.nbi"))) == 2


def test_kernels_run_where_no_folder_can_be_written(folder):
    blocked = folder / "__pycache__"
    blocked.touch()  # unlike a folder's permissions, a file in the way stops root too
    assert answer_and_cache_hits(folder, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (1, 0)


def test_a_filled_cache_is_read_though_it_cannot_be_written(folder):
    assert answer_and_cache_hits(folder) == (1, 0)
    read_only = "import tempfile; tempfile.TemporaryFile = lambda dir: open(dir, 'w')"  # as Numba tries it
    assert answer_and_cache_hits(folder, read_only) == (1, 1)


def test_kernels_run_on_a_full_disk(folder):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert answer_and_cache_hits(folder, no_room) == (1, 0)


def test_first_runs_at_once_leave_a_cache_that_serves(folder):
    with ThreadPoolExecutor(3) as pool:
        assert [answer for answer, _ in pool.map(answer_and_cache_hits, [folder] * 3)] == [1] * 3
    assert answer_and_cache_hits(folder) == (1, 1)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_was_cut_short_is_written_afresh(folder, suffix):
    answer_and_cache_hits(folder)
    (path,) = folder.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert answer_and_cache_hits(folder) == (1, 0)
    assert answer_and_cache_hits(folder) == (1, 1)
