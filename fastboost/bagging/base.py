"""What the bagging classifier and regressor share: a fit by the forest engine, or member by member."""

import warnings
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import get_tags, parallel

from ..answering import Scored
from ..combining.pooling import mean_of
from ..devices import CPU, Backend, returned_like, running, to_host
from ..fitting import forget, member_seeds, raise_not_fitted, store_parameters
from ..inputs.for_members import is_frame, read_for_members
from ..inputs.targets import read_labels, read_targets, read_weights, require_one_output
from ..member_devices import inherit_device, placed_member
from ..progress.parallel import arriving
from ..progress.tasks import Progress, Reporting, reported
from ..routing import routed
from ..sklearn_adapter import check_parameters
from ..threads import recent_thread_count
from ..trees.bags import Sampling, count_draws
from ..trees.members import Origin, Recipe, drawn_rows, members_to_add
from ..trees.model import Trees, join_trees
from ..trees.out_of_bag import OUT_OF_BAG_ATTRIBUTES, absent_rows, checksum, score_out_of_bag
from ..trees.outputs import squeezed
from ..trees.templates import as_our_tree, hand_down_categorical
from ..trees.training import grow_members, learn_rows, read_examples
from .members import Lists, Members, features_of
from .of_any import answers, fit_member, on_own_rows
from .of_trees import count_cluster_jobs, grow_on_cluster, plan_bagged


class Bagging(Scored, Reporting):
    """Subclasses supply `_member_values(member, X, parameters)`, which is (n_samples, n_values)."""

    _default_kind: ClassVar[type]
    _members: Members

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    estimator_params = ()

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Anything that the members take.
        y : array-like of shape (n_samples,)
            Labels or targets. A regressor also takes shape (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. Rows are drawn in proportion to it.
        **fit_params : dict
            For the members' `fit`, with metadata routing.

        Returns
        -------
        self
        """
        check_parameters(self)
        parameters = routed(self, "fit", fit_params)["fit"]
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.oob_score and self.warm_start:
            raise ValueError("Out of bag estimate only available if warm_start=False")
        if sample_weight is not None and not self.bootstrap:
            message = (
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True, got False: weights only decide which rows are drawn."
            )
            warnings.warn(message, UserWarning, stacklevel=2)
        with reported(self, X, y, sample_weight) as (draft, progress):
            draft._fit(X, y, sample_weight, parameters, progress)
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members. Predictions follow any change to this list."""
        return self._fitted_members().lists().estimators

    @estimators_.setter
    def estimators_(self, estimators: Any) -> None:
        self._members = self._fitted_members().replaced(estimators=estimators)

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns of X that each member takes, ascending."""
        return self._fitted_members().lists().features

    @estimators_features_.setter
    def estimators_features_(self, features: Any) -> None:
        self._members = self._fitted_members().replaced(features=features)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, ascending and with their repeats."""
        return drawn_rows(self._fitted_members().origins())

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the members' own, if they have them."""
        if trees := self._fitted_members().trees():
            return trees.importances.copy()
        shares = np.zeros(self.n_features_in_)
        for member, columns in self._members.pairs():
            np.add.at(
                shares, np.arange(len(shares)) if columns is None else columns, member.feature_importances_
            )
        return shares / (shares.sum() or 1.0)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_members")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.pairwise = get_tags(self._get_estimator()).input_tags.pairwise
        return tags

    def _get_estimator(self) -> Any:
        return self._default_kind() if self.estimator is None else self.estimator

    def _fitted_members(self) -> Members:
        return vars(self).get("_members") or raise_not_fitted(self)

    def _mean(self, X: Any, method: str, params: dict[str, Any]) -> np.ndarray:
        """Of the members' values, (n_samples, n_values)."""
        if not params and (trees := self._fitted_members().trees()):
            return trees.predict(self, X)
        parameters, pairs = routed(self, method, params), self._fitted_members().pairs()

        def ask(member: Any, part: Any) -> np.ndarray:
            return self._member_values(member, part, parameters)

        return returned_like(mean_of(answers(ask, pairs, self._read(X), self.n_jobs)), X)

    def _read(self, X: Any) -> Any:
        return read_for_members(self, X, self._keeps_frames, reset=False)

    def _fit(self, X: Any, y: Any, weight: Any, parameters: dict[str, Any], progress: Progress) -> None:
        earlier = vars(self).get("_members") if self.warm_start else None
        self.estimator_ = self._get_estimator()
        tree = as_our_tree(self.estimator_)
        hand_down_categorical(self, tree)
        forget(self, *OUT_OF_BAG_ATTRIBUTES)
        if earlier is None:
            self._keeps_frames = is_frame(X) and not self.bootstrap_features  # a frame's names cannot repeat
        is_same_task = isinstance(tree, ClassifierMixin) == isinstance(self, ClassifierMixin)
        if tree is None or not is_same_task or parameters:
            self._fit_each(tree or self.estimator_, X, y, weight, earlier, parameters, progress)
        elif earlier is None or earlier.trees():
            inherit_device(tree, self.device)
            with running(tree, X) as backend:
                self._fit_trees(tree, X, y, weight, earlier, backend, progress)
        elif tree.monotonic_cst is None and isinstance(tree.categorical_features, str):
            self._fit_each(tree, X, y, weight, earlier, {}, progress)
        else:  # fitted one by one, a tree would take these to speak of its own columns
            raise ValueError(
                "Trees with monotonic_cst or categorical_features cannot be added to members that were "
                "edited or are not trees."
            )

    def _fit_trees(
        self,
        tree: Any,
        X: Any,
        y: Any,
        weight: Any,
        earlier: Members | None,
        backend: Backend,
        progress: Progress,
    ) -> None:
        trees = earlier.trees() if earlier else None
        examples = read_examples(self, X, y, weight, backend, trees)
        if examples.classes:
            require_one_output(examples.y)
            self.classes_, self.n_classes_ = examples.classes[0], len(examples.classes[0])
        training = learn_rows(examples, tree.categorical_features, trees)
        origins, n_threads = earlier.origins() if earlier else [], recent_thread_count(self.n_jobs)
        shape, weight = examples.source.shape, to_host(examples.weight)
        if new := self._draw(type(tree), dict(vars(tree)), shape, examples.y, weight, len(origins)):

            def adopt(bag: Bagging, grown: Trees) -> None:
                all_trees = join_trees([trees, grown]) if trees else grown
                bag._members = Members(shape[1], origins + new[: grown.packed.n_trees], all_trees)

            if backend is CPU and (n_jobs := count_cluster_jobs()):
                grown = grow_on_cluster(tree, examples, trees, new, n_jobs, progress)
            else:
                rules, bags = plan_bagged(tree, examples, training, new)
                grown = grow_members(training, rules, bags, n_threads, progress, adopt)
            adopt(self, grown)
            if self.oob_score:
                table = training.rows.table
                absent = absent_rows(self._members.origins(), table.shape[0], n_threads, checksum(examples.y))
                self._score(examples.y, *grown.predictors[backend].out_of_bag(table, absent, n_threads))

    def _fit_each(
        self,
        template: Any,
        X: Any,
        y: Any,
        weight: Any,
        earlier: Members | None,
        parameters: dict[str, Any],
        progress: Progress,
    ) -> None:
        template = placed_member(self, template, X)
        X = read_for_members(self, X, self._keeps_frames, reset=earlier is None)
        n_rows, has_classes = X.shape[0], isinstance(self, ClassifierMixin)
        if has_classes:
            self.classes_, y = read_labels(y, n_rows, CPU, "y", earlier and self.classes_)
            self.n_classes_, y = len(self.classes_), y.astype(np.intp)
        else:
            y = squeezed(read_targets(y, n_rows, CPU, "y").T)
        origins = earlier.origins() if earlier else []
        weight = read_weights(weight, n_rows, CPU, "sample_weight")
        if new := self._draw(type(template), {}, X.shape, y.T, weight, len(origins)):
            if get_tags(template).input_tags.pairwise:
                if n_rows != X.shape[1]:
                    raise ValueError(f"A precomputed matrix must be square, but X has shape {X.shape}.")
                new = [on_own_rows(template, origin) for origin in new]
            estimators, features = earlier.lists() if earlier else ([], [])
            fitted: list[Any] = []

            def keep(bag: Bagging, n_new: int) -> None:
                lists = Lists(estimators + fitted, features + features_of(new[:n_new], X.shape[1]))
                bag._members = Members(X.shape[1], origins + new[:n_new], None, lists)

            progress.expect(len(new), "member", keep)
            jobs = [
                (template, origin, X, y, has_classes, parameters, link)
                for origin, link in zip(new, progress.links([template] * len(new)), strict=True)
            ]
            with arriving(parallel, fit_member, jobs, progress, self.n_jobs) as members:
                for _ in progress.tasks(len(new)):
                    fitted.append(next(members))
            keep(self, len(fitted))
            if self.oob_score:
                self._score_each(X, y.reshape(n_rows, -1).T, new[: len(fitted)])

    def _draw(
        self, kind: type, parameters: dict[str, Any], shape: Any, y: Any, weight: Any, n_fitted: int
    ) -> list[Origin]:
        """The new members' rows and columns."""
        (n_rows, n_columns), size = shape, self.max_features
        n_draws = count_draws(self.max_samples, n_rows, weight)
        if n_draws > n_rows and not self.bootstrap:
            raise ValueError(
                f"Effective max_samples={n_draws} must be <= n_samples={n_rows} to be able to sample "
                "without replacement."
            )
        n_chosen = int(size) if isinstance(size, Integral) else max(int(size * n_columns), 1)
        if n_chosen > n_columns:
            raise ValueError(f"max_features must be <= n_features, but {size} > {n_columns}.")

        def columns(seed: int) -> np.ndarray | None:
            if n_chosen == n_columns and not self.bootstrap_features:
                return None
            chosen = np.random.default_rng([seed, 1]).choice(n_columns, n_chosen, self.bootstrap_features)
            return np.sort(chosen.astype(np.int32))

        recipe = Recipe(
            kind, parameters, Sampling(n_rows, weight, n_draws, bool(self.bootstrap)), checksum(y)
        )
        seeds = member_seeds(self.random_state, members_to_add(n_fitted, self.n_estimators))
        return [Origin(recipe, seed, columns(seed)) for seed in seeds.tolist()]

    def _score_each(self, X: Any, y: np.ndarray, origins: list[Origin]) -> None:
        n_rows, parameters = y.shape[1], routed(self, "predict", {})
        absent = absent_rows(origins, n_rows, 1, checksum(y))
        masks = np.unpackbits(absent, axis=1, count=n_rows, bitorder="little")
        pairs = [pair for pair, mask in zip(self._members.pairs(), masks, strict=True) if mask.any()]
        rows = [np.flatnonzero(mask) for mask in masks if mask.any()]
        sums = np.zeros((n_rows, getattr(self, "n_classes_", len(y))))
        found = answers(
            lambda member, part: self._member_values(member, part, parameters), pairs, X, self.n_jobs, rows
        )
        for chosen, values in zip(rows, found, strict=True):
            sums[chosen] += values
        self._score(y, sums, masks.sum(axis=0))

    def _score(self, y: Any, sums: Any, counts: Any) -> None:
        score_out_of_bag(self, y, sums, counts, None)
        if hasattr(self, "oob_decision_function_"):
            self.oob_decision_function_[to_host(counts) == 0] = np.nan  # as in scikit-learn's bagging
