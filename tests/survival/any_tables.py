"""Awkward tables for Hypothesis to draw. EXAMPLES_TIMES=50 makes a long search of the tests that use them."""

import os

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

COLUMNS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-300, 300, n),
    lambda rng, n: rng.integers(3, size=n) * 1.0,
    lambda rng, n: 1 + rng.integers(4, size=n) * 2.0**-52,
    lambda rng, n: rng.choice([0.0, -0.0, 5e-324, 1.7e308, -1.7e308], n),
    lambda rng, n: np.full(n, 7.0),
    lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
    lambda rng, n: np.full(n, np.nan),
]
WEIGHTS = [
    lambda rng, n: None,
    lambda rng, n: np.append(np.ones(6), rng.integers(3, size=n - 6)),
    lambda rng, n: rng.uniform(0.1, 1, n),
]


def seeded(n_examples):
    n_examples *= int(os.environ.get("EXAMPLES_TIMES", 1))
    return settings(max_examples=n_examples, derandomize=True, deadline=None, database=None)


@st.composite
def tables(draw, has_classes):
    """Training rows, and those followed by more."""
    rng, n_rows = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.sampled_from([6, 17, 70, 300]))
    columns = draw(st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=5))
    X = np.column_stack([column(rng, n_rows + 20) for column in columns])
    y = np.arange(n_rows) % draw(st.integers(2, 3)) if has_classes else rng.integers(1, 9, n_rows) / 4
    return X[:n_rows], y, draw(st.sampled_from(WEIGHTS))(rng, n_rows), X[-40:]
