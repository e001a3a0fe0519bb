"""`python -m fastboost`: run a program as Python would, with scikit-learn patched."""

import fastboost

from .swap.launch import main

if __name__ == "__main__":
    main(lambda: fastboost.patch_sklearn())  # a mistyped command need not wait for the imports
