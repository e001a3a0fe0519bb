"""Pictures of a fitted ensemble, in the manner of scikit-learn's displays."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'fastboost.plot needs matplotlib. In a clone, install it with: pip install ".[plot]"',
        name="matplotlib",
    ) from error

from .bias_variance import BiasVarianceDisplay
from .correlation import MemberCorrelationDisplay
from .importances import ImportanceDisplay
from .learning_curve import LearningCurveDisplay
from .out_of_bag import OutOfBagDisplay
from .weights import MemberWeightsDisplay

__all__ = [
    "BiasVarianceDisplay",
    "ImportanceDisplay",
    "LearningCurveDisplay",
    "MemberCorrelationDisplay",
    "MemberWeightsDisplay",
    "OutOfBagDisplay",
]
