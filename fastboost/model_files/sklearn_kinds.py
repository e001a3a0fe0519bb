"""The parts of scikit-learn that our estimators make for themselves, and its splitters.

They are plain attributes, so a model that was given nothing foreign needs neither skops nor `trusted`.
"""

from typing import Any

import numpy as np
from scipy import stats
from sklearn import model_selection
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, LabelBinarizer, LabelEncoder, StandardScaler
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metadata_routing import MetadataRequest

from ..sklearn_adapter import request_fields, request_of
from .kind import Fields, by_attributes, made
from .requirements import require
from .values import mapping

_PLAIN = (
    *(DummyClassifier, DummyRegressor, LinearRegression, LogisticRegression, Ridge, RidgeCV),
    *(MLPClassifier, MLPRegressor, FrozenEstimator, Pipeline, TransformedTargetRegressor),
    *(FunctionTransformer, LabelBinarizer, LabelEncoder, Nystroem, StandardScaler, TfidfTransformer),
)
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit", "PredefinedSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "RepeatedKFold"),
    *("RepeatedStratifiedKFold", "LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
)


def _check_vocabulary(vectorizer: Any) -> None:
    """Its numbers become a sparse matrix's indices, unchecked."""
    numbers = sorted(dict.values(getattr(vectorizer, "vocabulary_", {})))
    require(numbers == list(range(len(numbers))), "vocabulary_ must number its terms from 0")


def _distribution_fields(frozen: Any) -> Fields:
    """A randomized search's, which skops cannot take."""
    name, random_state = frozen.dist.name, frozen.random_state
    require(type(vars(stats).get(name)) is type(frozen.dist), "Only SciPy's own distributions are supported")
    own = None if random_state is check_random_state(None) else random_state
    return {"name": name, "args": list(frozen.args), "keywords": frozen.kwds, "random_state": own}


def _distribution(name: str, args: list[Any], keywords: Fields, random_state: Any) -> Any:
    family = vars(stats).get(name)
    require(isinstance(family, stats.rv_continuous | stats.rv_discrete), f"{name!r} is not a distribution")
    require(all(map(np.isscalar, [*list.copy(args), *keywords.values()])), "Its parameters must be numbers")
    frozen = family(*args, **keywords)  # type: ignore[misc]
    frozen.random_state = random_state
    return frozen


KINDS = {
    "scipy.continuous": made(type(stats.uniform()), _distribution_fields, _distribution),
    "scipy.discrete": made(type(stats.randint(0, 1)), _distribution_fields, _distribution),
    **{f"sklearn.{kind.__name__}": by_attributes(kind) for kind in _PLAIN},
    **{f"sklearn.{name}": by_attributes(getattr(model_selection, name)) for name in _SPLITTERS},
    "sklearn.CountVectorizer": by_attributes(CountVectorizer, _check_vocabulary),
    "sklearn.Bunch": mapping(Bunch),
    "sklearn.MetadataRequest": made(MetadataRequest, request_fields, request_of),
}
