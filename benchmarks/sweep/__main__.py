"""Prints every case, worst ratio first, and then how time and memory grow with the rows."""

import argparse
import contextlib
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from sklearn.base import clone

from ..report import OURS, Report
from .calls import WAYS_OUT, WRAPPERS
from .models import ESTIMATORS, rivals
from .tables import CONTAINERS, SHAPES, Data, make_data
from .timing import OUT_OF_PATIENCE, Timing, in_child, measure

_PATIENCE, _LEAST_PATIENCE = 4, 0.25  # times our own time, and seconds
_MOST_FITTED = 3_000  # rows, for the ways out. Neighbours fit on all, since that is their work
_QUERIES = 1_000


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


def cases() -> Iterator[Case]:
    """One thing at a time differs from the plain case."""
    for name, (_, variants) in ESTIMATORS.items():
        yield from (Case(name, options) for options in [{}, *variants])
        yield from (Case(name, {}, shape) for shape in list(SHAPES)[1:])
        yield from (Case(name, {}, container=container) for container in list(CONTAINERS)[1:])
        yield from (Case(name, {}, wrapper=wrapper) for wrapper in WRAPPERS)


def fitting(model: Any, data: Data, patience: dict[str, float]) -> Iterator[tuple[str, Timing]]:
    def fit() -> None:
        model.fit(data.X, data.y, **data.options)
        if is_search:  # whose work may come with the fit or with the queries
            model.predict(data.X_test)

    is_search = "Neighbors" in repr(model)
    yield "fit", Timing(patience["fit"], is_cut_off=True)
    timing = measure(fit, patience["fit"])
    yield "fit", timing._replace(score=model.score(data.X_test, data.y_test))


def answering(model: Any, data: Data, patience: dict[str, float]) -> Iterator[tuple[str, Timing]]:
    model.fit(data.X, data.y, **data.options)
    for way in patience:
        with contextlib.suppress(AttributeError):  # it has no such method
            call = WAYS_OUT[way](model, data.X_test)
            yield way, Timing(patience[way], is_cut_off=True)
            yield way, measure(call, patience[way])


def run(stage: Any, model: Any, data: Data, patience: dict[str, float]) -> dict[str, Timing]:
    """A library that refuses the case has no timings."""

    def results() -> Iterator[tuple[str, Timing]]:
        with contextlib.suppress(ValueError, TypeError, NotImplementedError):
            yield from stage(model, data, patience)

    received, exit_code = in_child(results)
    timings = dict(received)
    rest = {way: patience[way] for way in patience if timings and exit_code and way not in timings}
    if exit_code != OUT_OF_PATIENCE:
        timings = {way: timing for way, timing in timings.items() if not timing.is_cut_off}
    return timings | (run(stage, model, data, rest) if rest else {})


def races(case: Case, n_rows: int, ways: list[str]) -> Iterator[tuple[str, Timing, str, Timing]]:
    """Each way's timing, and the fastest peer with its own."""
    is_classification, is_search = case.name.endswith("Classifier"), "Neighbors" in case.name
    wrap = WRAPPERS.get(case.wrapper, clone)
    (_, ours), *peers = ((library, wrap(model)) for library, model in rivals(case.name, case.options))
    is_plain = str(case) == case.name
    outs = [
        way for way in WAYS_OUT if is_plain or way == "predict" or (way == "one row" and not case.options)
    ]
    for stage, stage_ways, sizes in [
        (fitting, ["fit"], (n_rows, _QUERIES)),
        (answering, outs, (n_rows, _QUERIES) if is_search else (min(n_rows, _MOST_FITTED), n_rows)),
    ]:
        if not (stage_ways := [way for way in stage_ways if way in ways]):
            continue
        warm = make_data(case.shape, case.container, 300, 300, is_classification)
        with contextlib.suppress(ValueError, TypeError):  # loads our kernels, for the children to inherit
            clone(ours).fit(warm.X, warm.y, **warm.options).predict(warm.X_test)
        data = make_data(case.shape, case.container, *sizes, is_classification)
        own = run(stage, ours, data, dict.fromkeys(stage_ways, 0.0))
        patience = {way: max(_PATIENCE * timing.seconds, _LEAST_PATIENCE) for way, timing in own.items()}
        if stage is fitting and not own:  # a refusal is the worst ratio, if any peer takes the case
            own, patience = {"fit": Timing(math.inf)}, {"fit": 10.0}
        theirs = {library: run(stage, model, data, patience) for library, model in peers if own}
        for way, timing in own.items():
            if found := [(timings[way], library) for library, timings in theirs.items() if way in timings]:
                yield way, timing, *min(found)[::-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks cases")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 1_000_000])
    parser.add_argument("--ways", nargs="+", default=["fit", *WAYS_OUT], choices=["fit", *WAYS_OUT])
    arguments, rows, growth, report = parser.parse_args(), [], defaultdict(list), Report()
    warnings.simplefilter("ignore")
    for case in (case for case in cases() if re.search(arguments.pattern, str(case))):
        for n_rows in (n for n in sorted(arguments.rows) if n <= SHAPES[case.shape].most_rows):
            for way, own, library, best in races(case, n_rows, arguments.ways):
                row = {"case": str(case), "rows": n_rows, "way": way, f"{OURS} ms": 1e3 * own.seconds}
                row |= {"peer": library + " (cut off)" * best.is_cut_off, "ratio": best.seconds / own.seconds}
                rows.append(row | ({"score": own.score, "peer's": best.score} if way == "fit" else {}))
                growth[str(case), way].append((n_rows, own))
    for row in sorted(rows, key=lambda row: row["ratio"]):
        report.add_row("The fastest peer's time over ours", row)
    for (case, way), timings in growth.items():
        for (few, small), (many, large) in list(pairwise(timings))[-1:]:
            tenfolds = math.log10(many / few)
            factors = {
                "time": large.seconds / small.seconds,
                "memory": large.peak_bytes / max(small.peak_bytes, 2**20),
            }
            if max(factors.values()) > 12**tenfolds:
                row = {name: factor ** (1 / tenfolds) for name, factor in factors.items()}
                report.add_row(
                    "Over twelve times the cost for ten times the rows", {"case": case, "way": way} | row
                )
    print(*report.lines(), sep="\n")


if __name__ == "__main__":
    main()
