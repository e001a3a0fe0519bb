"""What a bug report needs to know of the machine."""

import platform
from importlib import metadata

from .devices import CPU, DeviceError, backend_of
from .threads import count_threads

_PACKAGES = "fastboost", "numpy", "scipy", "scikit-learn", "numba", "llvmlite", "narwhals", "joblib"


def show_versions() -> None:
    """Print the versions in use, the kernels' vector width and threads, the GPUs and the cache's folder."""
    facts = {
        **{name: _version(name) for name in _PACKAGES},
        "python": platform.python_version(),
        "system": platform.platform(),
        "vector width": f"{8 * CPU.kernels('simd').VECTOR_BYTES} bits",
        "threads": count_threads(None),
        "GPU": _gpus(),
        "cache folder": CPU.kernels("cache").writable_folder() or "none is writable: set NUMBA_CACHE_DIR",
    }
    for name, fact in facts.items():
        print(f"{name:>14}: {fact}")


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _gpus() -> str:
    try:
        cupy = backend_of("cuda").xp
    except DeviceError as error:
        return f"none ({error.__cause__ or error})"
    runtime = cupy.cuda.runtime
    names = [
        runtime.getDeviceProperties(number)["name"].decode() for number in range(runtime.getDeviceCount())
    ]
    return f"{', '.join(names)}, through CuPy {cupy.__version__}"
