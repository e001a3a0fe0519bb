"""Saving replaces a file in one step, and a file that is not as it was written is refused."""

import errno
import os
import pickle
import resource
import signal
import stat
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import specimens

import fastboost as fb
from fastboost.model_files import ModelFileError, container, writing

_EARLIER, _LATER = fb.DecisionTreeRegressor(max_depth=1), fb.DecisionTreeRegressor(max_depth=2)


@pytest.fixture
def path(tmp_path):
    fb.save(_EARLIER, tmp_path / "model")
    return tmp_path / "model"


def test_a_full_disk_leaves_the_earlier_file_and_no_draft(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            fb.save(np.zeros(2**22), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert fb.load(path).max_depth == 1 and os.listdir(path.parent) == ["model"]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_an_interruption_leaves_the_earlier_file_and_no_draft(step, path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, step, interrupt)
        fb.save(_LATER, path)
    assert fb.load(path).max_depth == 1 and os.listdir(path.parent) == ["model"]


def test_a_crash_halfway_leaves_the_earlier_file(path):
    program = """
import resource, signal, sys, fastboost, numpy
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
fastboost.save(numpy.zeros(2**18), sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGXFSZ
    assert fb.load(path).max_depth == 1


def test_permissions_are_kept_or_follow_the_umask(path):
    (plain := path.with_name("plain")).touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    fb.save(_LATER, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_write_protected_file_is_not_replaced(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        fb.save(_LATER, path)
    assert fb.load(path).max_depth == 1


def test_links_are_followed(path):
    for link, target in (path.with_name("latest"), path), (path.with_name("dangling"), path.with_name("new")):
        link.symlink_to(target.name)
        fb.save(_LATER, str(link))
        assert link.is_symlink() and fb.load(target).max_depth == 2


def test_only_regular_files_are_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for path in pipe, tmp_path:
        with pytest.raises(OSError, match="regular file"):
            fb.save(_LATER, path)
    with pytest.raises(FileNotFoundError, match="absent/model"):
        fb.save(_LATER, tmp_path / "absent" / "model")
    fb.save(_LATER, tmp_path / ("x" * 255))
    assert pipe.is_fifo() and len(os.listdir(tmp_path)) == 2


def test_every_truncation_and_every_altered_byte_is_refused(path):
    fb.save(specimens.fitted("DecisionTreeRegressor"), path)
    whole = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for at, byte in enumerate(whole):
            os.pwrite(file.fileno(), bytes([byte ^ 1 << at % 8]), at)
            with pytest.raises(ModelFileError, match=r"altered|damaged"):
                fb.load(path)
            os.pwrite(file.fileno(), bytes([byte]), at)
        os.pwrite(file.fileno(), b"\0", len(whole))
        with pytest.raises(ModelFileError, match="altered"):
            fb.load(path)
        for length in reversed(range(len(whole))):
            file.truncate(length)
            with pytest.raises(ModelFileError, match="truncated"):
                fb.load(path)


def test_a_newer_file_and_a_pickle_are_refused(path):
    container.write(path, writing.blocks_of(_LATER), version=999)
    with pytest.raises(ModelFileError, match=r"version 999.*newer fastboost"):
        fb.load(path)
    path.write_bytes(pickle.dumps(_LATER))
    with pytest.raises(ModelFileError, match="not a fastboost model file"):
        fb.load(path)


def test_saving_copies_no_rows_and_loading_holds_them_once(path):
    X = np.random.default_rng(0).normal(size=(20_000, 50))
    model = fb.NearestNeighbors().fit(X)
    tracemalloc.start()
    try:
        fb.save(model, path)
        saving = tracemalloc.get_traced_memory()[1]
        fb.load(path)
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.1 * X.nbytes and loading < 1.1 * X.nbytes


def test_a_missing_folders_name_does_not_become_a_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="models"):
        fb.save(fb.DecisionTreeRegressor(), f"{tmp_path}/models/")
    assert not list(tmp_path.iterdir())
