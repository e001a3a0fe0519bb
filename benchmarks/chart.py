"""Draws the README's chart from the benchmarks' tables in the docs: `python -m benchmarks.chart`."""

import statistics
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
RACES = {  # the label, and the page and title of its table
    "histogram boosting, fit": ("boosting", "Boosting fit"),
    "histogram boosting, predict": ("boosting", "Boosting predict, 200,000 rows"),
    "forests, fit": ("forests", "Forest fit"),
    "forests, predict": ("forests", "Forest predict, 100,000 rows"),
    "neighbours, fit and query": ("neighbors", "Neighbours, fit and query"),
    "one tree, fit": ("forests", "One tree's fit"),
    "AdaBoost, fit": ("classic-boosting", "AdaBoost fit"),
    "classic boosting, fit": ("classic-boosting", "Classic boosting fit"),
}


def ratios(page: str, title: str) -> list[float]:
    section = (DOCS / f"benchmarks/{page}.md").read_text().split(f"### {title}: time")[1].split("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|") and "**" not in line]
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
    return [float(cell) for row in rows if (cell := row[header.index("ratio")])]


def main() -> None:
    figure, ax = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    for place, race in enumerate(RACES.values()):
        each = ratios(*race)
        mean = statistics.geometric_mean(each)
        ax.plot(each, [place] * len(each), "o", color="tab:blue", alpha=0.35, mew=0)
        ax.plot(mean, place, "|", color="black", markersize=14)
        ax.annotate(f"{mean:.2g}", (mean, place), (3, 5), textcoords="offset points", size=8)
    ticks = [1, 2, 5, 10, 20, 50, 100, 200]
    ax.set(
        xscale="log",
        xlabel="times as fast as the fastest peer on 2 cores, by set and geometric mean",
    )
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_yticks(range(len(RACES)), RACES)
    ax.set_ylim(len(RACES) - 0.5, -0.7)
    ax.axvline(1, color="grey", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
