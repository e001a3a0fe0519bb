"""What a compiler made is kept as Numba's kernels are: until a source, an option or the compiler changes."""

from pathlib import Path

import joblib

kept = joblib.Memory(Path(__file__).parent / "__pycache__", verbose=0).cache
