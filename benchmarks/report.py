"""Turns recorded figures into Markdown tables. It knows nothing of any model family."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

OURS = "fastboost"  # variants of it, such as "fastboost AVX2", start with this name

Figures = dict[str, float]
Row = dict[str, str | float]


def _text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:#.3g}".rstrip(".")


def _markdown(title: str, rows: list[Row]) -> Iterator[str]:
    header = list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))
    cells = [header, *([_text(row.get(name, "")) for name in header] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    yield from (f"### {title}", "")
    for line in cells:
        yield "| " + " | ".join(map(str.ljust, line, widths)) + " |"
    yield ""


def _speed_rows(cases: dict[str, dict[str, Figures]]) -> list[Row]:
    rows: list[Row] = []
    ratios = defaultdict(list)
    for case, libraries in cases.items():
        seconds = {library: figures["seconds"] for library, figures in libraries.items()}
        peers = [time for library, time in seconds.items() if not library.startswith(OURS)]
        rows.append({"set": case} | {f"{library} ms": 1e3 * time for library, time in seconds.items()})
        for library, time in seconds.items():
            if peers and library.startswith(OURS):
                column = "ratio" + library.removeprefix(OURS)
                rows[-1][column] = min(peers) / time
                ratios[column].append(min(peers) / time)
    for name, summarise in ("geometric mean", statistics.geometric_mean), ("lowest", min):
        if ratios:
            rows.append({"set": f"**{name}**"} | {column: summarise(ratios[column]) for column in ratios})
    return rows


def _loss_rows(cases: dict[str, dict[str, Figures]], reference: str) -> list[Row]:
    rows: list[Row] = []
    excesses, column = [], f"{OURS} over {reference}"
    for case, libraries in cases.items():
        losses = {library: figures["loss"] for library, figures in libraries.items() if "loss" in figures}
        rows.append({"set": case} | {library: f"{loss:.5g}" for library, loss in losses.items()})
        if OURS in losses and reference in losses:
            excesses.append(losses[OURS] / losses[reference] - 1)
            rows[-1][column] = f"{excesses[-1]:+.1%}"
    for name, summarise in ("mean", statistics.mean), ("worst", max):
        if excesses:
            rows.append({"set": f"**{name}**", column: f"{summarise(excesses):+.1%}"})
    return rows


def _size_rows(cases: dict[str, dict[str, Figures]]) -> list[Row]:
    return [
        {"set": case}
        | {library: f"{x['trees']:,} / {x['leaves']:,}" for library, x in libraries.items() if "trees" in x}
        for case, libraries in cases.items()
    ]


class Report:
    def __init__(self) -> None:
        self._races: dict[str, dict[str, dict[str, Figures]]] = defaultdict(lambda: defaultdict(dict))
        self._loss_references: dict[str, str] = {}
        self._plain: dict[str, list[Row]] = defaultdict(list)

    def add_result(self, race: str, case: str, library: str, figures: Figures) -> None:
        """`figures` has "seconds", and may have "loss", and "trees" with "leaves"."""
        self._races[race][case][library] = figures

    def compare_losses(self, race: str, reference: str) -> None:
        self._loss_references[race] = reference

    def add_row(self, title: str, row: Row) -> None:
        """For figures that have no peer."""
        self._plain[title].append(row)

    def lines(self) -> Iterator[str]:
        for race, cases in self._races.items():
            yield from _markdown(f"{race}: time, and the fastest peer's over ours", _speed_rows(cases))
            if race in self._loss_references:
                yield from _markdown(f"{race}: test loss", _loss_rows(cases, self._loss_references[race]))
            if any(len(row) > 1 for row in _size_rows(cases)):
                yield from _markdown(f"{race}: trees / leaves", _size_rows(cases))
        for title, rows in self._plain.items():
            yield from _markdown(title, rows)
