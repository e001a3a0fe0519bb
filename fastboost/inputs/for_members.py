"""X for members of any kind, which are fitted and asked one by one, and judge X's values themselves."""

from typing import Any

from narwhals import dependencies
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..member_devices import for_members


def is_frame(X: Any) -> bool:
    return dependencies.is_into_dataframe(X)


def indexable(X: Any, keeps_frame: bool, allow_nd: bool = False) -> Any:
    """A DataFrame, array, CSR or CSC. Its values are for the members to judge."""
    if keeps_frame and is_frame(X):
        return X
    return check_array(
        X, ["csr", "csc"], dtype=None, ensure_all_finite=False, allow_nd=allow_nd, input_name="X"
    )


def read_for_members(estimator: Any, X: Any, keeps_frame: bool, reset: bool) -> Any:
    X = for_members(estimator, X, are_fitted=not reset)
    readable = indexable(X, keeps_frame)
    validate_data(estimator, X if is_frame(X) else readable, reset=reset, skip_check_array=True)
    return readable


def as_given(estimator: Any, X: Any, reset: bool = False) -> Any:
    """X in a form whose rows can be picked. A DataFrame stays one, and an array may have any dimension."""
    X = indexable(for_members(estimator, X, are_fitted=not reset), keeps_frame=True, allow_nd=True)
    return validate_data(estimator, X, reset=reset, skip_check_array=True)
