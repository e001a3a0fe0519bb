"""Members of any kind, fitted one by one through joblib."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils import get_tags, parallel

from ..combining.classes import fit_classes, weighing_numbers
from ..devices import CPU
from ..inputs.for_members import read_for_members
from ..inputs.targets import read_labels, read_targets, read_weights
from ..member_devices import placed_member
from ..progress.parallel import arriving
from ..progress.tasks import Progress, linked
from ..routing import routed, takes_sample_weight
from ..sklearn_adapter import seed_everything, take_parameters
from ..trees.members import Origin
from ..trees.out_of_bag import absent_rows, checksum
from ..trees.outputs import squeezed
from .asking import answers, part_of
from .draws import draw_origins, score_bag
from .members import Lists, Members, features_of

_COUNT_ROWS = KNeighborsClassifier, KNeighborsRegressor  # a repeated row is several of the k neighbours
_SIZED_BY_ROWS = CategoricalNB  # it must see every category, if only at weight zero


def fit_each(
    bag: Any,
    template: Any,
    X: Any,
    y: Any,
    weight: Any,
    earlier: Members | None,
    parameters: dict[str, Any],
    progress: Progress,
) -> None:
    template = placed_member(bag, template, X)
    X = read_for_members(bag, X, bag._keeps_frames, reset=earlier is None)
    n_rows, classes = X.shape[0], None
    if isinstance(bag, ClassifierMixin):
        bag.classes_, y = read_labels(y, n_rows, CPU, "y", earlier and bag.classes_)
        bag.n_classes_, y = len(bag.classes_), y.astype(np.intp)
        template = weighing_numbers(template, bag.classes_, prefers_numbers=True)
        classes = np.arange(bag.n_classes_)
    else:
        y = squeezed(read_targets(y, n_rows, CPU, "y").T)
    origins = earlier.origins() if earlier else []
    weight = read_weights(weight, n_rows, CPU, "sample_weight")
    if new := draw_origins(bag, type(template), {}, X.shape, y.T, weight, len(origins)):
        if get_tags(template).input_tags.pairwise:
            if n_rows != X.shape[1]:
                raise ValueError(f"A precomputed matrix must be square, but X has shape {X.shape}.")
            new = [_on_own_rows(template, origin) for origin in new]
        estimators, features = earlier.lists() if earlier else ([], [])
        fitted: list[Any] = []

        def keep(owner: Any, n_new: int) -> None:
            lists = Lists(estimators + fitted, features + features_of(new[:n_new], X.shape[1]))
            owner._members = Members(X.shape[1], origins + new[:n_new], None, lists)

        progress.expect(len(new), "member", keep)
        jobs = [
            (template, origin, X, y, classes, parameters, link)
            for origin, link in zip(new, progress.links([template] * len(new)), strict=True)
        ]
        with arriving(parallel, _fit_member, jobs, progress, bag.n_jobs) as members:
            for _ in progress.tasks(len(new)):
                fitted.append(next(members))
        keep(bag, len(fitted))
        if bag.oob_score:
            _score_each(bag, X, y.reshape(n_rows, -1).T, new[: len(fitted)])


def _on_own_rows(template: Any, origin: Origin) -> Origin:
    """For a member of precomputed kernels or distances, whose columns stand for its training rows."""
    if origin.columns is not None:
        raise ValueError(
            "The columns of a precomputed matrix follow the rows drawn, so max_features must be 1.0 and "
            "bootstrap_features False."
        )
    return origin._replace(columns=_drawn(template, origin)[0])


def _fit_member(
    template: Any, origin: Origin, X: Any, y: np.ndarray, classes: Any, parameters: Any, link: Any
) -> Any:
    """`classes` are the class numbers, or None."""
    rows, counts = _drawn(template, origin)
    if classes is not None and np.ptp(y[rows]) == 0:  # which most classifiers refuse
        template, parameters, link = DummyClassifier(), {}, None
    elif counts is not None:
        parameters = {**parameters, "sample_weight": counts}

    def fitted(rows: np.ndarray) -> Any:
        member, part = clone(template), part_of(X, rows, origin.columns)
        seed_everything(member, origin.seed)
        with linked(link, member):
            return fit_classes(member, part, y[rows], classes, take_parameters(X, parameters, rows))

    try:
        return fitted(rows)
    except ValueError:
        if classes is None or counts is None or counts.all() or get_tags(template).input_tags.pairwise:
            raise
    # It may need rows of every class. scikit-learn always passes those not drawn, at weight zero.
    return fitted(np.arange(len(y)))


def _score_each(bag: Any, X: Any, y: np.ndarray, origins: list[Origin]) -> None:
    n_rows, parameters = y.shape[1], routed(bag, "predict", {})
    absent = absent_rows(origins, n_rows, 1, checksum(y))
    masks = np.unpackbits(absent, axis=1, count=n_rows, bitorder="little")
    pairs = [pair for pair, mask in zip(bag._members.pairs(), masks, strict=True) if mask.any()]
    rows = [np.flatnonzero(mask) for mask in masks if mask.any()]
    sums = np.zeros((n_rows, getattr(bag, "n_classes_", len(y))))
    found = answers(
        lambda member, part: bag._member_values(member, part, parameters), pairs, X, bag.n_jobs, rows
    )
    for chosen, values in zip(rows, found, strict=True):
        sums[chosen] += values
    score_bag(bag, y, sums, masks.sum(axis=0))


def _drawn(template: Any, origin: Origin) -> tuple[np.ndarray, np.ndarray | None]:
    """A member's rows: once each, with all rows' counts as weights or, if it takes none, repeated."""
    sampling = origin.recipe.sampling
    assert sampling
    if not takes_sample_weight(template) or isinstance(template, _COUNT_ROWS):
        return sampling.rows(origin.seed), None
    counts = sampling.all_counts(origin.seed).astype(np.intp)
    return np.arange(len(counts)) if isinstance(template, _SIZED_BY_ROWS) else np.flatnonzero(counts), counts
