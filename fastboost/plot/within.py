"""The model inside a search or a pipeline, and the columns that it sees."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def final_model(estimator: Any, *tables: Any) -> tuple[Any, ...]:
    """The fitted model that predicts, and then each table that is not None as that model is given it."""
    check_is_fitted(estimator)
    if hasattr(estimator, "best_estimator_"):
        return final_model(estimator.best_estimator_, *tables)
    if not isinstance(estimator, Pipeline):
        return estimator, *tables
    has_steps = len(estimator) > 1
    seen = (estimator[:-1].transform(X) if has_steps and X is not None else X for X in tables)
    return final_model(estimator[-1], *seen)


def final_column_names(estimator: Any, given: Any = None) -> Any:
    """Of the columns that `final_model` sees, if those that `estimator` sees have the `given` ones."""
    if hasattr(estimator, "best_estimator_"):
        return final_column_names(estimator.best_estimator_, given)
    if not isinstance(estimator, Pipeline):
        return getattr(estimator, "feature_names_in_", given)
    try:
        given = estimator[:-1].get_feature_names_out(given) if len(estimator) > 1 else given
    except AttributeError:  # a step does not name its columns
        given = None
    return final_column_names(estimator[-1], given)
