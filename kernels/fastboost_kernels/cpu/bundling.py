"""Features share a byte while their joint values fit in it: one-hot blocks and small ordinals collapse.

Nothing is lost, so bundling changes the speed and never the trees.
"""

from typing import NamedTuple

import numpy as np

from ..pooling import ALONE, Pool
from ..records import Pointer
from .binning import BYTE_CODES
from .compiler import kernel
from .team import Team

_ROWS_PER_CODE = 32  # with fewer, unpacking a bundle's histogram costs more than filling it saves
_TRIAL_ROWS = 4096


class Bundle(NamedTuple):
    codes: np.ndarray
    n_codes: int
    features: list[int]
    bin_of_code: np.ndarray | None  # uint8 (features, codes); None for a lone feature, whose codes are bins


@kernel
def join_codes(
    codes: Pointer[np.uint8],
    other: Pointer[np.uint8],
    start: int,
    stop: int,
    n_other: int,
    table: Pointer[np.uint8],
    recode: int,
) -> None:
    """Mark in `table` the pairs that occur or, with `recode`, replace `codes` by the pairs' entries."""
    for i in range(start, stop):
        pair = codes[i] * n_other + other[i]
        if recode:
            codes[i] = table[pair]
        elif not table[pair]:
            table[pair] = 1


def _join(bundle: Bundle, lone: Bundle, max_codes: int, team: Team, pool: Pool) -> Bundle | None:
    table, n_rows = np.zeros(bundle.n_codes * lone.n_codes, np.uint8), len(lone.codes)

    def visit(start: int, stop: int, recode: int = 0) -> None:
        join_codes(bundle.codes, lone.codes, start, stop, lone.n_codes, table, recode)

    visit(0, min(_TRIAL_ROWS, n_rows))
    if np.count_nonzero(table) <= max_codes:
        team.each_range(visit, n_rows, 0.5)
    pairs = np.flatnonzero(np.max(pool.each(table), axis=0))
    if len(pairs) > max_codes:
        return None
    table[pairs] = np.arange(len(pairs))
    team.each_range(lambda start, stop: visit(start, stop, 1), n_rows, 0.5)
    old, new = np.divmod(pairs, lone.n_codes)
    earlier = old if bundle.bin_of_code is None else bundle.bin_of_code[:, old]
    bin_of_code = np.vstack([earlier, new]).astype(np.uint8, order="C")
    return Bundle(bundle.codes, len(pairs), bundle.features + lone.features, bin_of_code)


def bundle_features(
    codes: list[np.ndarray], n_bins: np.ndarray, team: Team, pool: Pool = ALONE
) -> list[Bundle]:
    """Overwrites the codes of each bundle's first feature. Bundles of two-byte codes come last."""
    bundles: list[Bundle] = []
    max_codes = min(BYTE_CODES, pool.total(len(codes[0]) if codes else 0) // _ROWS_PER_CODE)
    for feature in np.argsort(n_bins, kind="stable").tolist():
        lone = Bundle(codes[feature], int(n_bins[feature]) + 1, [feature], None)
        is_worth_trying = bundles and max_codes >= 64 and lone.n_codes <= max_codes // 2
        if is_worth_trying and (joined := _join(bundles[-1], lone, max_codes, team, pool)):
            bundles[-1] = joined
        else:
            bundles.append(lone)
    return bundles
