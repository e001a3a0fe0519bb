"""The host-independent arithmetic, against NumPy and Python's own integers."""

import numpy as np
import pytest
import reference_losses
from scipy import stats

from fastboost_kernels.cpu.arithmetic import (
    draw,
    exp,
    log,
    order_key,
    scale_below,
    to_fixed,
    to_float,
    uniform,
)
from fastboost_kernels.cpu.compiler import kernel
from fastboost_kernels.cpu.simd import bits_of
from fastboost_kernels.records import Pointer


@kernel
def _of_floats(
    x: Pointer[np.float64], n: int, floats: Pointer[np.float64], wholes: Pointer[np.int64]
) -> None:
    for i in range(n):
        floats[i], floats[n + i], floats[2 * n + i] = exp(x[i]), log(x[i]), scale_below(abs(x[i]), 31)
        wholes[i], wholes[n + i] = to_fixed(x[i]), order_key(bits_of(x[i]))
        floats[3 * n + i] = to_float(wholes[i])


@kernel
def _draws(key: int, n: int, keys: Pointer[np.int64], uniforms: Pointer[np.float64]) -> None:
    for i in range(n):
        keys[i], uniforms[i] = draw(key, i), uniform(key, i)


def apply(name, x):
    x = np.array(x, np.float64)
    floats, wholes = np.empty((4, len(x))), np.empty((2, len(x)), np.int64)
    _of_floats(x, len(x), floats, wholes)
    return [*floats, *wholes][["exp", "log", "scale", "round_trip", "fixed", "order"].index(name)]


def draws(key, n):
    keys, uniforms = np.empty(n, np.int64), np.empty(n)
    _draws(key, n, keys, uniforms)
    return keys, uniforms


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_exp_is_accurate(rng):
    x = np.concatenate([rng.uniform(-708, 708, 50_000), rng.normal(size=50_000), [-708, 708, 1e-300]])
    np.testing.assert_array_max_ulp(apply("exp", x), np.exp(x), 3)


def test_exp_is_clipped_and_keeps_nan():
    low, high = apply("exp", [-708, 708])
    np.testing.assert_array_equal(
        apply("exp", [0, -np.inf, -800, 800, np.inf, np.nan]), [1, low, low, high, high, np.nan]
    )


def test_log_is_accurate(rng):
    x = np.concatenate([np.exp(rng.uniform(-700, 700, 50_000)), rng.uniform(0.5, 2, 50_000), [1, 1 + 2**-52]])
    np.testing.assert_array_max_ulp(apply("log", x), np.log(x), 3)


def test_fixed_point_rounds_ties_to_even_and_converts_back(rng):
    x = np.concatenate([rng.uniform(-1, 1, 1000) * 2.0 ** rng.integers(52, size=1000), np.arange(-9, 9) / 2])
    np.testing.assert_array_equal(apply("fixed", x), np.rint(x))
    np.testing.assert_array_equal(apply("round_trip", x), np.rint(x))


def test_a_scale_is_the_largest_power_of_two_that_fits(rng):
    x = np.concatenate([np.exp(rng.uniform(-600, 700, 1000)), [1, 2, np.nextafter(2, 0)]])
    scale = apply("scale", x)
    assert (np.frexp(scale)[0] == 0.5).all()
    assert ((x * scale >= 2**30) & (x * scale < 2**31)).all()
    assert apply("scale", [0, 5e-324]).tolist() == [2.0**1000] * 2


def test_order_keys_order_as_floats(rng):
    x = np.unique([*rng.normal(size=999) * 10.0 ** rng.integers(-300, 300, 999), 0, -np.inf, np.inf, 5e-324])
    keys = apply("order", x)
    assert (keys[1:] > keys[:-1]).all()


@pytest.mark.parametrize("key", [0, 1, 2**63 - 1])
def test_draws(key):
    keys, uniforms = draws(key, 20_000)
    assert keys[:99].tolist() == [reference_losses.draw(key, i) for i in range(99)]
    assert uniforms[:99].tolist() == [reference_losses.uniform(key, i) for i in range(99)]
    assert stats.kstest(uniforms, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(uniforms[1:], uniforms[:-1])[0, 1]) < 0.03
    assert abs(np.corrcoef(uniforms, draws(key ^ 1, 20_000)[1])[0, 1]) < 0.03
