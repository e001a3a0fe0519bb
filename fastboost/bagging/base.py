"""What the bagging classifier and regressor share. Trees are fitted in `of_trees`, others in `of_any`."""

import warnings
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import get_tags

from ..answering import Scored
from ..combining.pooling import mean_of
from ..devices import returned_like, running
from ..fitting import forget, raise_not_fitted, store_parameters
from ..inputs.for_members import is_frame, read_for_members
from ..member_devices import inherit_device
from ..progress.tasks import Progress, Reporting, reported
from ..routing import routed
from ..sklearn_adapter import check_parameters
from ..trees.members import drawn_rows
from ..trees.out_of_bag import OUT_OF_BAG_ATTRIBUTES
from ..trees.templates import as_our_tree, hand_down_categorical
from .asking import answers
from .members import Members
from .of_any import fit_each
from .of_trees import fit_trees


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
        hand_down_categorical(self, tree, "bagged")
        forget(self, *OUT_OF_BAG_ATTRIBUTES)
        if earlier is None:
            self._keeps_frames = is_frame(X) and not self.bootstrap_features  # a frame's names cannot repeat
        is_same_task = isinstance(tree, ClassifierMixin) == isinstance(self, ClassifierMixin)
        if tree is None or not is_same_task or parameters:
            fit_each(self, tree or self.estimator_, X, y, weight, earlier, parameters, progress)
        elif earlier is None or earlier.trees():
            inherit_device(tree, self.device)
            with running(tree, X) as backend:
                fit_trees(self, tree, X, y, weight, earlier, backend, progress)
        elif tree.monotonic_cst is None and isinstance(tree.categorical_features, str):
            fit_each(self, tree, X, y, weight, earlier, {}, progress)
        else:  # fitted one by one, a tree would take these to speak of its own columns
            raise ValueError(
                "Trees with monotonic_cst or categorical_features cannot be added to members that were "
                "edited or are not trees."
            )
