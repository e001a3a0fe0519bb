"""Counts a weighted vote learner by learner, and gives the result after each.

A row's ballot is an integer that holds the class numbers chosen by several learners, `n_bits` each.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..prediction import Link
from ..records import Pointer, Record, record
from .compiler import helper, kernel
from .memory import fill_bytes
from .predict_blocks import PADDING, apply_link
from .simd import LANES, float_from_bits, load, splat, store, where
from .team import Team

_BLOCK = 128
_VALUES_AT_ONCE = 2**18  # larger results are slower, as each needs fresh pages
_RAW, _LOGISTIC = int(Link.RAW), int(Link.LOGISTIC)


@record
class Count(Record):
    n_rows: int
    stride: int  # rows in a block
    n_bits: int
    width: int  # one score, class 1's, or one for each class
    aye: float  # what a learner's choice gets, and what the others get, for a unit of say
    nay: float
    shares: Pointer[np.float64]
    growth: Pointer[np.float64]  # from the sums after a learner to scores
    sums: Pointer[np.float64]  # (n_blocks, width, stride)
    link: int
    scale: float  # of raw scores
    labels: Pointer[np.int64]  # if set, a row's result is the bits of its winner's item
    ballots: Pointer[np.int64]  # padded to whole blocks
    first_voter: int  # the learner in a ballot's lowest bits
    out: Pointer[np.float64]  # (learners, n_rows, n_columns)


@helper
def _add_choices(count: Count, learner: int, block: int, scores: Pointer[np.float64]) -> None:
    stride, width, growth = count.stride, count.width, count.growth[learner]
    shift, mask = (learner - count.first_voter) * count.n_bits, (1 << count.n_bits) - 1
    aye, nay = splat(count.shares[learner] * count.aye, LANES), count.shares[learner] * count.nay
    sums, ballots = count.sums + block * width * stride, count.ballots + block * stride
    for i in range(0, stride, LANES):
        choice = (load(ballots, i, LANES) >> shift & mask) - (1 if width == 1 else 0)
        for k in range(width):
            total = load(sums, k * stride + i, LANES) + where(choice == k, aye, nay)
            store(sums, k * stride + i, total)
            store(scores, k * stride + i, total * growth)


@helper
def _find_winners(count: Count, scores: Pointer[np.float64], n_columns: int) -> None:
    """Into the first column. The first of equals wins."""
    stride, labels = count.stride, count.labels
    for i in range(0, stride, LANES):
        top, winner = load(scores, i, LANES), splat(labels[0], LANES)
        for k in range(1, n_columns):
            score = load(scores, k * stride + i, LANES)
            top, winner = where(score > top, score, top), where(score > top, labels[k], winner)
        store(scores, i, float_from_bits(winner))


@kernel
def _count(count: Count, first: int, stop: int, block: int, end: int, zeros: Pointer[np.float64]) -> None:
    """Learners first:stop, in blocks block:end. Class 0 of two has the zeros before the scores."""
    stride, link, scale = count.stride, count.link, count.scale
    while block < end:
        n_rows = min(count.n_rows - block * stride, stride)
        for learner in range(first, stop):
            n_columns = count.width + (link == _LOGISTIC)
            scores = zeros + (0 if link == _LOGISTIC else stride)
            fill_bytes(zeros, stride, 0)
            _add_choices(count, learner, block, zeros + stride)
            if count.labels:
                _find_winners(count, scores, n_columns)
                n_columns = 1
            elif link != _RAW:
                apply_link(scores, n_columns, stride, n_rows, link)
            else:
                for at in range(n_columns * stride):
                    scores[at] *= scale
            out = count.out + ((learner - first) * count.n_rows + block * stride) * n_columns
            if n_columns == 1:
                for i in range(n_rows):
                    out[i] = scores[i]
            elif n_columns == 2:
                for i in range(n_rows):
                    out[2 * i], out[2 * i + 1] = scores[i], scores[stride + i]
            else:
                for i in range(n_rows):
                    for k in range(n_columns):
                        out[i * n_columns + k] = scores[k * stride + i]
        block += 1


class Counter:
    """`codes` is (n_classes, width): what a choice adds to the scores. `shares` are the learners' says."""

    def __init__(self, n_rows: int, codes: np.ndarray, shares: np.ndarray, n_bits: int) -> None:
        stride, so_far = min(-(-n_rows // PADDING) * PADDING, _BLOCK), shares.cumsum()
        self._n_blocks, self._n_counted = -(-n_rows // stride), 0
        self._count = Count(
            n_rows=n_rows,
            stride=stride,
            n_bits=n_bits,
            width=codes.shape[1],
            aye=codes[-1, -1],
            nay=codes[0, -1],
            shares=shares,
            growth=so_far[-1] / so_far,
            sums=np.zeros((self._n_blocks, codes.shape[1], stride)),
        )

    def results(
        self, ballots: np.ndarray, n_voters: int, link: Link, scale: float, labels: Any, n_threads: int
    ) -> Iterator[np.ndarray]:
        """Takes the next learners' ballots. Yields float64 arrays (a few learners, n_rows, n_columns)."""
        count, first = self._count, self._n_counted
        padded = np.zeros(self._n_blocks * count.stride, np.int64)
        padded[: count.n_rows] = ballots
        count.set(ballots=padded, first_voter=first, link=link, scale=scale, labels=labels)
        self._n_counted += n_voters
        n_columns = 1 if labels is not None else count.width + (link == Link.LOGISTIC)
        step = max(_VALUES_AT_ONCE // (count.n_rows * n_columns), 1)
        for start in range(first, self._n_counted, step):
            count.out = out = np.empty((min(step, self._n_counted - start), count.n_rows, n_columns))
            self._share(start, start + len(out), n_threads)
            yield out

    def _share(self, first: int, stop: int, n_threads: int) -> None:
        count = self._count

        def count_blocks(block: int, end: int) -> None:
            _count(count, first, stop, block, end, np.empty((count.width + 1, count.stride)))

        _count.compile()
        with Team(n_threads) as team:
            team.each_range(count_blocks, self._n_blocks, (stop - first) * (count.width + 1) * count.stride)
