"""Finds rows that repeat, so that a search meets each distinct row once."""

import math

import numpy as np

from ...records import Pointer
from ..arithmetic import draw
from ..compiler import helper, kernel
from ..memory import prefetch
from .state import TOP

_FEWEST_SAMPLED = 256
_CHUNK = 64


@helper
def _extent(starts: Pointer[np.int64], n_words: int, row: int) -> tuple[int, int]:
    return (starts[row], starts[row + 1] - starts[row]) if starts else (row * n_words, n_words)


@kernel
def _link(
    words: Pointer[np.uint32],
    starts: Pointer[np.int64],
    n_words: int,
    rows: Pointer[np.int32],
    count: int,
    slots: Pointer[np.int64],
    mask: int,
    hashes: Pointer[np.int64],
    next_copy: Pointer[np.int32],
) -> int:
    """Returns the number of links. A slot holds part of a hash, above its lowest row so far plus 1."""
    n_links = 0
    for stop in range(count, 0, -_CHUNK):
        size = min(stop, _CHUNK)
        for i in range(size):
            first, length = _extent(starts, n_words, rows[stop - 1 - i])
            mixed = 0
            for j in range(length):
                word = (words[first + j] + j) * 0x5851F42D4C957F2D
                mixed += (word ^ (word >> 29)) * (2 * j + 0x2545F4914F6CDD1D)
            hashes[i] = draw(mixed, 0)
            prefetch(slots, hashes[i] & mask)
        for i in range(size):
            row, slot, tag = rows[stop - 1 - i], hashes[i] & mask, hashes[i] & ~TOP
            first, length = _extent(starts, n_words, row)
            while slots[slot]:
                if slots[slot] & ~TOP == tag:
                    other = (slots[slot] & TOP) - 1
                    other_first, other_length = _extent(starts, n_words, other)
                    unlike = length ^ other_length
                    for j in range(min(length, other_length)):
                        unlike |= words[first + j] ^ words[other_first + j]
                    if not unlike:
                        next_copy[row] = other
                        n_links += 1
                        break
                slot = (slot + 1) & mask
            slots[slot] = tag | (row + 1)
    return n_links


def distinct_rows(
    values: np.ndarray, starts: np.ndarray | None, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The first row of each kind, as a new array, and `Answers.next_copy`.

    `values` is a matrix, or rows that begin at `starts`, counted in 4 bytes. Where a sample has almost no
    repeats, all rows are kept: a few copies slow no search.
    """
    words, next_copy = values.view(np.uint32), np.empty(among[-1] + 1, np.int32)

    def link(rows: np.ndarray) -> int:
        slots, hashes = np.zeros(2 << len(rows).bit_length(), np.int64), np.empty(_CHUNK, np.int64)
        return _link(
            words, starts, words.shape[-1], rows, len(rows), slots, len(slots) - 1, hashes, next_copy
        )

    n_sampled = max(_FEWEST_SAMPLED, 2 * math.isqrt(len(among)))
    if len(among) > 4 * n_sampled:
        # Golden-ratio steps fall in with no period of the rows.
        sample = np.unique((np.arange(n_sampled) * 0.6180339887498949 % 1 * len(among)).astype(np.intp))
        if link(among[sample]) < 8:
            return among.copy(), None
    next_copy.fill(-1)
    if not link(among):
        return among.copy(), None
    is_first = np.ones(len(next_copy) + 1, bool)
    is_first[next_copy] = False
    return among[is_first[among]], next_copy
