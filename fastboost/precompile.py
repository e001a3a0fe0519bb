"""`python -m fastboost.precompile`: fill the cache with every CPU kernel, so that no later call compiles."""

import functools
import importlib
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor

from tqdm import tqdm

from fastboost_kernels import cpu
from fastboost_kernels.cpu.cache import writable_folder
from fastboost_kernels.cpu.compiler import KERNELS, Kernel

from .threads import count_threads


@functools.cache
def every_kernel() -> list[Kernel]:
    for module in pkgutil.walk_packages(cpu.__path__, f"{cpu.__name__}."):
        importlib.import_module(module.name)
    return KERNELS


def _compile(number: int) -> None:
    every_kernel()[number].compile()


def main() -> None:
    if not writable_folder():
        sys.exit("No folder for the cache is writable. Set NUMBA_CACHE_DIR to one that is.")
    numbers = range(len(every_kernel()))
    with ProcessPoolExecutor(count_threads(None)) as pool:
        list(tqdm(pool.map(_compile, numbers), "Compiling", len(numbers), disable=None))
    print(f"{len(numbers)} kernels are in the cache.")


if __name__ == "__main__":
    main()
