"""What the four forests share."""

import time
import warnings
from typing import Any, ClassVar

import numpy as np

from fastboost_kernels.growing import Bags, Search, TreeRules

from ..devices import Backend, to_host
from ..fitting import draw_seed, forget, member_seeds, raise_not_fitted
from ..progress.tasks import Progress
from ..threads import recent_thread_count
from .bags import Sampling, count_draws
from .base import TreeModel
from .members import Members, Origin, Recipe, drawn_rows, members_to_add
from .model import Trees, join_trees
from .out_of_bag import (
    OUT_OF_BAG_ATTRIBUTES,
    absent_rows,
    checksum,
    score_out_of_bag,
    weight_for_each_absence,
)
from .outputs import as_labels, as_logarithms, as_probabilities, describe_outputs, squeezed
from .rules import tree_rules
from .training import (
    Examples,
    Training,
    balancing_weights,
    class_weighted,
    grow_members,
    learn_rows,
    read_examples,
)

# A leaf keeps enough of its targets for the forest to have about this many for each prediction of quantiles.
_POINTS_IN_ALL, _FEWEST_POINTS = 2048, 32


class ForestModel(TreeModel):
    _member_kind: ClassVar[type]
    _search: ClassVar[Search]
    _members: Members

    estimator_params = (
        *("criterion", "max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf"),
        *("max_features", "max_leaf_nodes", "min_impurity_decrease", "random_state", "ccp_alpha"),
        *("monotonic_cst", "categorical_features", "n_jobs", "device"),
    )

    @property
    def estimator(self) -> Any:
        """A tree of the kind that the forest grows."""
        return self._member_kind()

    @property
    def estimator_(self) -> Any:
        """`estimator`, once fitted."""
        self._fitted_members()
        return self.estimator

    @property
    def estimators_(self) -> list[Any]:
        """The fitted trees, built when first asked for. Predictions follow any change to this list."""
        return self._fitted_members().listed()

    @estimators_.setter
    def estimators_(self, trees: Any) -> None:
        self._members = vars(self).get("_members", Members(None, [])).replaced(trees)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, ascending and with their repeats."""
        return drawn_rows(self._fitted_members().origins())

    def apply(self, X: Any) -> np.ndarray:
        """The node of each tree's `tree_` that each row ends in, (n_samples, n_estimators)."""
        return self._fitted_trees().leaves(self, X)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """CSR with 1 for each node that a row passes through, and where each tree's columns start."""
        trees = self._fitted_trees()
        return trees.decision_paths(self, X), trees.packed.tree_start.copy()

    def __len__(self) -> int:
        return len(self._fitted_members())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_members")

    def _fitted_members(self) -> Members:
        return self._members if "_members" in vars(self) else raise_not_fitted(self)

    def _fitted_trees(self) -> Trees:
        return self._fitted_members().trees()

    def _fit(self, X: Any, y: Any, sample_weight: Any, backend: Backend, progress: Progress) -> None:
        self._check_out_of_bag_options()
        started, n_threads = time.perf_counter(), recent_thread_count(self.n_jobs)
        is_warm = self.warm_start and vars(self).get("_members")
        earlier, origins = (self._members.trees(), self._members.origins()) if is_warm else (None, [])
        examples = read_examples(self, X, y, sample_weight, backend, earlier)
        self._describe(examples)
        examples = self._weighted(examples)
        training = learn_rows(examples, self.categorical_features, earlier)
        if new := members_to_add(len(origins), self.n_estimators):
            forget(self, *OUT_OF_BAG_ATTRIBUTES)
            rules, bags, new_origins = self._plan(training, examples, new)

            def adopt(forest: ForestModel, trees: Trees) -> None:
                all_origins = origins + new_origins[: trees.packed.n_trees]
                forest._members = Members(join_trees([earlier, trees]) if earlier else trees, all_origins)

            adopt(self, grow_members(training, rules, bags, n_threads, progress, adopt))
        self._look_out_of_bag(training, examples, n_threads)
        if self.verbose:
            n_nodes = len(self._members.trees().packed.nodes)
            progress.say(
                f"Fit {len(self)} trees of {n_nodes} nodes in all, in {time.perf_counter() - started:.3f} s"
            )

    def _describe(self, examples: Examples) -> None:
        describe_outputs(self, examples.classes, len(examples.y), list)
        if self.oob_score and len(examples.classes) > 1 and max(self.n_classes_) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: it is multiclass-multioutput."
            )

    def _check_out_of_bag_options(self) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(  # as scikit-learn spells it
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
                f"`max_sample=None`. Got max_samples={self.max_samples}."
            )
        if not self.bootstrap and (self.oob_score or self.oob_importance or self.oob_pruning):
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.oob_pruning and (self.oob_score or self.oob_importance):
            raise ValueError(
                "oob_pruning fits each tree to its out-of-bag rows, which would flatter oob_score and "
                "oob_importance. Use one or the other."
            )

    def _weighted(self, examples: Examples) -> Examples:
        if self.warm_start and isinstance(self.class_weight, str):
            message = (
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for warm_start '
                "unless every fit has the same rows. Pass a dict."
            )
            warnings.warn(message, UserWarning, stacklevel=2)
        if self._balances_bags():
            return examples
        return class_weighted(examples, self.class_weight, balances_weights=True)

    def _balances_bags(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _plan(
        self, training: Training, examples: Examples, new: range
    ) -> tuple[TreeRules, Bags, list[Origin]]:
        n_rows, seeds = examples.y.shape[1], member_seeds(self.random_state, new)
        if self.bootstrap:
            n_draws = count_draws(self.max_samples, n_rows, weight := to_host(examples.weight))
            sampling, bags = Sampling(n_rows, weight, n_draws, replace=True), Bags(seeds, n_draws)
        else:
            sampling, bags = Sampling(n_rows, None, n_rows, replace=False), Bags(seeds)
        if self._balances_bags():
            numbers = to_host(training.rows.y).astype(np.intp)

            def balanced_counts(tree: int) -> np.ndarray:
                counts = sampling.counts(seeds.item(tree))
                return counts * balancing_weights(numbers, counts)

            bags = Bags(seeds, weights_of=balanced_counts)
        keeps_points = not training.classes and len(examples.y) == 1
        rules = tree_rules(self, training, self._search)._replace(
            prunes_out_of_bag=bool(self.oob_pruning),
            n_points=max(_FEWEST_POINTS, _POINTS_IN_ALL // self.n_estimators) * keeps_points,
        )
        parameters = {name: getattr(self, name) for name in self.estimator_params if name != "random_state"}
        y_checksum = checksum(examples.y) if self.bootstrap and not self.oob_pruning else None
        recipe = Recipe(self._member_kind, parameters, sampling, y_checksum)
        return rules, bags, [Origin(recipe, seed) for seed in seeds.tolist()]

    def _look_out_of_bag(self, training: Training, examples: Examples, n_threads: int) -> None:
        scores = self.oob_score and not hasattr(self, "oob_score_")
        permutes = self.oob_importance and not hasattr(self, "oob_importances_")
        if not scores and not permutes:
            return
        table, predictor = training.rows.table, self._members.trees().predictors[training.backend]
        absent = absent_rows(self._members.origins(), table.shape[0], n_threads, checksum(examples.y))
        if scores:
            metric = self.oob_score if callable(self.oob_score) else None
            sums, counts = predictor.out_of_bag(table, absent, n_threads)
            score_out_of_bag(self, examples.y, sums, counts, metric)
        if permutes:
            if (weight := to_host(examples.weight)) is not None:
                absent &= np.packbits(weight > 0, bitorder="little")
                weight = weight_for_each_absence(weight, absent)
            y, seed = examples.y.astype(np.float64), draw_seed(self.random_state)
            self.oob_importances_ = predictor.permutation_losses(table, y, weight, absent, seed, n_threads)


class ForestClassifier(ForestModel):
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row, (n_samples,) or (n_samples, n_outputs)."""
        return as_labels(self.predict_proba(X), self.classes_)

    def predict_proba(self, X: Any) -> Any:
        """The trees' mean class shares, (n_samples, n_classes); a list for several outputs."""
        return as_probabilities(self._fitted_trees().predict(self, X), self.classes_)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithms of `predict_proba`."""
        return as_logarithms(self.predict_proba(X))


class ForestRegressor(ForestModel):
    class_weight = None

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees, (n_samples,) or (n_samples, n_outputs)."""
        return squeezed(self._fitted_trees().predict(self, X))

    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Quantiles of the training targets that share a row's leaves: a quantile regression forest.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            The rows.
        q : float or array-like of shape (n_quantiles,)
            From 0 to 1, in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles), or (n_samples,) if `q` is one number
        """
        trees, levels = self._fitted_trees(), np.array(to_host(q), np.float64)
        if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be a number or a list of numbers from 0 to 1. Got {q!r} instead.")
        if not trees.has_points:
            raise ValueError("predict_quantiles needs one target, and trees that were all grown by a forest.")
        quantiles = trees.quantiles(self, X, levels.ravel())
        return quantiles if levels.ndim else quantiles.ravel()
