"""What single trees and forests share."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..answering import Scored
from ..devices import running
from ..explaining import Explained, TreeSum
from ..progress.tasks import Reporting, reported
from ..sklearn_adapter import check_parameters


class TreeModel(Explained, Scored, Reporting):
    """Subclasses supply `_fit`, which may leave a draft in any state, and `_fitted_trees`."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Read in place and never modified. NaN and null are missing values; infinity is refused.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. Rows of weight zero are left out. A bootstrap draws rows in proportion to it.

        Returns
        -------
        self
        """
        check_parameters(self)
        with running(self, X) as backend, reported(self, X, y, sample_weight) as (draft, progress):
            draft._fit(X, y, sample_weight, backend, progress)
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of a tree's fall in impurity, averaged over trees; zeros without a split."""
        return self._fitted_trees().importances.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    def _tree_sum(self) -> TreeSum:
        return self._fitted_trees().tree_sum
