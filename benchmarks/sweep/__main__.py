"""Prints every case, worst ratio first, and then how time and memory grow with the rows."""

import argparse
import math
import re
import signal
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from ..report import OURS, Report, Row
from .calls import WAYS_OUT
from .races import cases, races
from .tables import SHAPES
from .timing import Timing


def _beside(own: Timing, peers: dict[str, Timing]) -> Row:
    library, best = min(peers.items(), key=lambda peer: peer[1].seconds)
    row: Row = {"peer": library + " (cut off)" * best.is_cut_off, "ratio": best.seconds / own.seconds}
    return row if math.isnan(own.score) else row | {"score": own.score, "peer's": best.score}


def _steep_growth(timings: dict[int, Timing]) -> Iterator[Row]:
    for (few, small), (many, large) in pairwise(timings.items()):
        factors = {
            "time": large.seconds / small.seconds,
            "memory": large.peak_bytes / max(small.peak_bytes, 2**20),
        }
        tenfold = {name: max(factor, 0) ** (1 / math.log10(many / few)) for name, factor in factors.items()}
        if max(tenfold.values()) > 12:
            yield {"rows": f"{few:,} to {many:,}"} | tenfold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks cases")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 1_000_000])
    parser.add_argument("--ways", nargs="+", default=["fit", *WAYS_OUT], choices=["fit", *WAYS_OUT])
    arguments, raced, alone, growth, report = parser.parse_args(), [], [], defaultdict(dict), Report()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for case in (case for case in cases() if re.search(arguments.pattern, str(case))):
            for n_rows in (n for n in sorted(set(arguments.rows)) if n <= SHAPES[case.shape].most_rows):
                for way, own, peers in races(case, n_rows, arguments.ways):
                    row = {"case": str(case), "rows": n_rows, "way": way, f"{OURS} ms": 1e3 * own.seconds}
                    if peers:
                        raced.append(row | _beside(own, peers))
                    elif own.seconds < math.inf:
                        alone.append(row)
                    if own.seconds < math.inf and case.shows_growth(n_rows, way):
                        growth[str(case), way][n_rows] = own
    except KeyboardInterrupt:
        print(f"Stopped in {case}.\n")
    for row in sorted(raced, key=lambda row: row["ratio"]):
        report.add_row("The fastest peer's time over ours", row)
    for row in alone:
        report.add_row("With no peer", row)
    for (name, way), timings in growth.items():
        for row in _steep_growth(timings):
            report.add_row(
                "Over twelve times the cost for ten times the rows", {"case": name, "way": way} | row
            )
    print(*report.lines(), sep="\n")


if __name__ == "__main__":
    main()
