"""Every `.cu` file compiles with NVRTC and the product's options. That needs no GPU."""

import ctypes
import importlib.metadata
import sys

import pytest
from builds import kept

from fastboost_kernels.cuda.source import FOLDER, OPTIONS, Shape, source_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed for the tests on Linux")


@pytest.fixture(scope="module")
def nvrtc():
    paths = {file.name: file.locate() for file in importlib.metadata.files("nvidia-cuda-nvrtc")}
    for prefix in "libnvrtc-builtins.so", "libnvrtc.so":
        library = ctypes.CDLL(next(path for name, path in paths.items() if name.startswith(prefix)))
    return library


@kept(ignore=["nvrtc"])
def compile_log(nvrtc, version, source, options):
    """Whether it compiled, and what the compiler said."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options))
    )
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status == 0, log.value.decode()


@pytest.mark.parametrize(("architecture", "tile"), [("sm_75", 16), ("sm_90", 32)])
@pytest.mark.parametrize("name", sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.cu")))
def test_compiles_without_warnings(nvrtc, name, architecture, tile):
    source = source_of(name, Shape(1024, tile))
    options = *OPTIONS, "-ftz=true", f"-arch={architecture}"
    assert compile_log(nvrtc, importlib.metadata.version("nvidia-cuda-nvrtc"), source, options) == (True, "")
