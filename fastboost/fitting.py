"""What every estimator does around a fit: keep its parameters, draw seeds, and work on a draft."""

import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

MAX_MEMBERS = 10**7


def store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """`arguments` are a constructor's `locals()`."""
    vars(estimator).update(arguments)
    del vars(estimator)["self"]


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):  # seeding a RandomState takes a tenth of a millisecond
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def member_seeds(random_state: Any, members: range) -> np.ndarray:
    """Each is a valid `random_state`, and does not depend on how many members there are."""
    if members.stop > MAX_MEMBERS:
        raise ValueError(
            f"An ensemble has at most {MAX_MEMBERS:,} members, but n_estimators or n_rounds asks for "
            f"{members.stop:,}."
        )
    words = np.random.SeedSequence(draw_seed(random_state)).generate_state(members.stop)
    return words[members.start :].astype(np.int64) >> 1


@contextlib.contextmanager
def drafted(estimator: Any) -> Iterator[Any]:
    """A shallow copy to fit. The estimator takes its attributes only if the block ends well."""
    draft = object.__new__(type(estimator))
    # Not the dict that it was born with: early Python 3.13 would collect that one's values with the draft.
    draft.__dict__ = dict(vars(estimator))
    yield draft
    estimator.__dict__ = draft.__dict__


def forget(estimator: Any, *names: str) -> None:
    for name in names:
        vars(estimator).pop(name, None)


def raise_not_fitted(estimator: Any) -> NoReturn:
    raise NotFittedError(
        f"This {type(estimator).__name__} instance is not fitted yet. "
        "Call 'fit' with appropriate arguments before using this estimator."
    )
