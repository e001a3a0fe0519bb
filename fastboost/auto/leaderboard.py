"""What was tried, how it scored and what was kept."""

from typing import Any

from .search import Search, Trial


class Leaderboard(list[dict[str, Any]]):
    """A list of rows that prints as a table. `pandas.DataFrame` and `polars.DataFrame` take it."""

    def __repr__(self) -> str:
        rows = [
            [f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in row.values()] for row in self
        ]
        cells = [list(self[0]) if self else [], *rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def rows_of(search: Search, layer: int) -> list[dict[str, Any]]:
    """The best first. A score on fewer folds is of other rows, so those come last."""
    return [
        _row(trial, layer) for trial in sorted(search.trials, key=lambda t: (-len(t.predictions), t.loss))
    ]


def _row(trial: Trial, layer: int) -> dict[str, Any]:
    return {
        "name": trial.name,
        "layer": layer,
        "score": trial.score,
        "weight": trial.weight,
        "folds": len(trial.predictions),
        "refitted": trial.is_refitted,
        "seconds": round(trial.seconds, 3),
    }
