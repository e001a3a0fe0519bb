"""The cases, and how one is run by each library."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.base import clone

from .calls import WAYS_OUT, WRAPPERS, answer, casting_text
from .models import ESTIMATORS, rivals
from .tables import CONTAINERS, SHAPES, Data, make_data
from .timing import Timing, in_child, measure

_PATIENCE, _LEAST_PATIENCE = 4, 0.25  # times our own time, and seconds
_PATIENCE_IF_REFUSED = 10.0  # seconds
_MOST_FITTED = 3_000  # rows, for the ways out. Neighbours fit on all, since that is their work
_REFUSALS = ValueError, TypeError, NotImplementedError
_REFUSED = Timing(math.inf)


class Case(NamedTuple):
    name: str
    options: dict[str, Any]
    shape: str = "plain"
    container: str = "float64"
    wrapper: str = ""

    def __str__(self) -> str:
        options = [f"{key}={str(value)[:20]}" for key, value in self.options.items()]
        rest = [part for part in self[2:] if part not in self._field_defaults.values()]
        return ", ".join([self.name, *options, *rest])

    @property
    def is_search(self) -> bool:
        return "Neighbors" in self.name

    @property
    def ways_out(self) -> list[str]:
        if str(self) == self.name:
            return list(WAYS_OUT)
        return ["predict"] if self.options else ["predict", "one row"]

    def shows_growth(self, n_rows: int, way: str) -> bool:
        """On few rows, a way out also has a smaller model, so its cost says nothing of growth."""
        return way == "fit" or self.is_search or n_rows >= _MOST_FITTED

    def data(self, n_rows: int, n_test: int) -> Data:
        return make_data(self.shape, n_rows, n_test, self.name.endswith("Classifier"))


def cases() -> Iterator[Case]:
    """One thing at a time differs from the plain case."""
    for name, (_, variants) in ESTIMATORS.items():
        yield from (Case(name, options) for options in [{}, *variants])
        for shape in list(SHAPES)[1:]:
            if SHAPES[shape].suits(name):
                yield Case(name, {}, shape)
        for container in list(CONTAINERS)[1:]:
            if container != "text" or "Neighbors" not in name:
                yield Case(name, {}, container=container)
        yield from (Case(name, {}, wrapper=wrapper) for wrapper in WRAPPERS if name != "NearestNeighbors")


def _warm_up(model: Any, case: Case) -> None:
    """A library's first call loads code and starts threads, which must not use up the patience."""
    data = case.data(120, 10).held_in(case.container)
    with contextlib.suppress(*_REFUSALS):
        answer(clone(model).fit(data.X, data.y, **data.options), data.X_test)


def _fitting(model: Any, case: Case, data: Data, patience: dict[str, float]) -> Iterator[tuple[str, Timing]]:
    def fit() -> None:
        model.fit(data.X, data.y, **data.options)
        if case.is_search:  # whose work may come with the fit or with the queries
            answer(model, data.X_test)

    _warm_up(model, case._replace(shape="plain"))
    with contextlib.suppress(*_REFUSALS):
        yield "fit", Timing(patience["fit"], is_cut_off=True)
        timing = measure(fit, patience["fit"])
        score = model.score(data.X_test, data.y_test) if hasattr(model, "score") else math.nan
        yield "fit", timing._replace(score=score)
        return
    yield "fit", _REFUSED


def _answering(model: Any, _: Case, data: Data, patience: dict[str, float]) -> Iterator[tuple[str, Timing]]:
    try:
        answer(model.fit(data.X, data.y, **data.options), data.X_test[:2])
    except _REFUSALS:
        return
    for way in patience:
        try:
            call = WAYS_OUT[way](model, data.X_test)
        except (AttributeError, *_REFUSALS):  # it has no such method
            continue
        yield way, Timing(patience[way], is_cut_off=True)
        try:
            yield way, measure(call, patience[way])
        except _REFUSALS:
            yield way, _REFUSED


def _run(stage: Any, model: Any, case: Case, data: Data, patience: dict[str, float]) -> dict[str, Timing]:
    """A way in which the process dies counts as refused, and those after it get a new process."""
    received, has_died, is_out_of_patience = in_child(
        lambda: stage(model, case, data.held_in(case.container), patience)
    )
    timings = {
        way: _REFUSED if timing.is_cut_off and not is_out_of_patience else timing
        for way, timing in dict(received).items()
    }
    rest = {way: patience[way] for way in patience if timings and has_died and way not in timings}
    return timings | (_run(stage, model, case, data, rest) if rest else {})


def races(case: Case, n_rows: int, ways: list[str]) -> Iterator[tuple[str, Timing, dict[str, Timing]]]:
    """Each way, our timing, and those of the peers that take it."""
    wrap, n_queries = WRAPPERS.get(case.wrapper, clone), SHAPES[case.shape].n_queries
    (_, ours), *peers = ((library, wrap(model)) for library, model in rivals(case.name, case.options))
    if case.container == "text":
        peers = [(library, casting_text(model)) for library, model in peers]
    # For the children to inherit. The peers' thread pools would not survive a fork, nor would that of polars.
    _warm_up(ours, case._replace(container=case.container.replace("polars", "pandas")))
    for stage, stage_ways, sizes in [
        (_fitting, ["fit"], (n_rows, n_queries)),
        (
            _answering,
            case.ways_out,
            (n_rows, n_queries) if case.is_search else (min(n_rows, _MOST_FITTED), n_rows),
        ),
    ]:
        if not (stage_ways := [way for way in stage_ways if way in ways]):
            continue
        data = case.data(*sizes)
        own = _run(stage, ours, case, data, dict.fromkeys(stage_ways, 0.0))
        patience = {
            way: max(_PATIENCE * seconds, _LEAST_PATIENCE) if seconds < math.inf else _PATIENCE_IF_REFUSED
            for way, (seconds, *_) in own.items()
        }
        theirs = {library: _run(stage, model, case, data, patience) for library, model in peers if own}
        for way, timing in own.items():
            taken = {library: timings.get(way, _REFUSED) for library, timings in theirs.items()}
            yield way, timing, {library: one for library, one in taken.items() if one.seconds < math.inf}
