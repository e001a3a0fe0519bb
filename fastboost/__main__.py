"""`python -m fastboost`: run a program as Python would, with scikit-learn patched."""

from .swap.launch import main

if __name__ == "__main__":
    main()
