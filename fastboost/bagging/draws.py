"""The rows and columns that each member draws, and the score of the rows that it leaves out."""

from numbers import Integral
from typing import Any

import numpy as np

from ..devices import to_host
from ..fitting import member_seeds
from ..trees.bags import Sampling, count_draws
from ..trees.members import Origin, Recipe, members_to_add
from ..trees.out_of_bag import checksum, score_out_of_bag


def draw_origins(
    bag: Any, kind: type, parameters: dict[str, Any], shape: Any, y: Any, weight: Any, n_fitted: int
) -> list[Origin]:
    """The new members' rows and columns."""
    (n_rows, n_columns), size = shape, bag.max_features
    n_draws = count_draws(bag.max_samples, n_rows, weight)
    if n_draws > n_rows and not bag.bootstrap:
        raise ValueError(
            f"Effective max_samples={n_draws} must be <= n_samples={n_rows} to be able to sample "
            "without replacement."
        )
    n_chosen = int(size) if isinstance(size, Integral) else max(int(size * n_columns), 1)
    if n_chosen > n_columns:
        raise ValueError(f"max_features must be <= n_features, but {size} > {n_columns}.")

    def columns(seed: int) -> np.ndarray | None:
        if n_chosen == n_columns and not bag.bootstrap_features:
            return None
        chosen = np.random.default_rng([seed, 1]).choice(n_columns, n_chosen, bag.bootstrap_features)
        return np.sort(chosen.astype(np.int32))

    recipe = Recipe(kind, parameters, Sampling(n_rows, weight, n_draws, bool(bag.bootstrap)), checksum(y))
    seeds = member_seeds(bag.random_state, members_to_add(n_fitted, bag.n_estimators))
    return [Origin(recipe, seed, columns(seed)) for seed in seeds.tolist()]


def score_bag(bag: Any, y: Any, sums: Any, counts: Any) -> None:
    score_out_of_bag(bag, y, sums, counts, None)
    if hasattr(bag, "oob_decision_function_"):
        bag.oob_decision_function_[to_host(counts) == 0] = np.nan  # as in scikit-learn's bagging
