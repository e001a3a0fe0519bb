"""Sends a shard's rows of a node to its children. Any split is a look-up table over a column's codes."""

from typing import Any

import numpy as np

from ..records import Pointer
from .compiler import helper, kernel
from .memory import copy_items, pointer_to
from .simd import VECTOR_BYTES, compress, count_bits, load, store
from .state import Feature, Part, Shard, Worker

_CAN_COMPRESS = VECTOR_BYTES == 64


@helper
def _partition_rows(rows: Pointer[np.int32], n_rows: int, codes: Any, stride: int, shard: Shard) -> int:
    """Stable, and with no branch on the data. Returns how many went left."""
    goes_right, spare, n_right, done = shard.goes_right, shard.spare, 0, 0
    if _CAN_COMPRESS:
        while done + 16 <= n_rows:
            sides, batch = 0, load(rows, done, 16)
            for i in range(16):
                sides |= goes_right[codes[rows[done + i] * stride]] << i
            store(rows, done - n_right, compress(batch, ~sides))
            store(spare, n_right, compress(batch, sides))
            n_right, done = n_right + count_bits(sides), done + 16
    for i in range(done, n_rows):
        row = rows[i]
        rows[i - n_right] = spare[n_right] = row
        n_right += goes_right[codes[row * stride]]
    copy_items(rows + (n_rows - n_right), spare, n_right)
    return n_rows - n_right


@helper
def first_at_least(rows: Pointer[np.int32], n_rows: int, row: int) -> int:
    """In ascending rows."""
    low, high = 0, n_rows
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@kernel
def unpack_column(shard: Shard, part: Part, feature: Feature, mask: int) -> int:
    """Spread a sparse column over the shard's rows with its zero bin as code 0; with no `mask`, wipe it."""
    rows, codes = feature.stored_rows, pointer_to(feature.codes, np.uint16)
    start = first_at_least(rows, feature.n_stored, part.first_row + part.start)
    for stored in range(start, first_at_least(rows, feature.n_stored, part.first_row + part.stop)):
        shard.unpacked[rows[stored]] = (codes[stored] ^ feature.implied_bin) & mask
    return 0


@kernel
def partition(worker: Worker, number: int) -> int:
    """Set the row ranges of the children of node `number`."""
    tree, shard = worker.tree, worker.shard
    node, split = tree.nodes[number], tree.splits[number]
    feature, words = tree.features[split.feature], tree.words + number * tree.rules.n_words
    codes, flipped, goes_right = feature.codes, 0, shard.goes_right
    if feature.stored_rows:
        codes, flipped = pointer_to(shard.unpacked, np.uint8), feature.implied_bin
        worker.unpack_column(shard, shard.training, feature, -1)
        worker.unpack_column(shard, shard.validation, feature, -1)
    bin_of_code, n_bins, is_categorical = feature.bin_of_code, feature.n_bins, feature.is_categorical
    last_left, missing_right = split.bin, 1 - split.missing_left
    for code in range(feature.n_codes):
        b = bin_of_code[code] if bin_of_code else code
        if b == n_bins:
            goes_right[code ^ flipped] = missing_right
        else:
            goes_right[code ^ flipped] = ~words[b >> 6] >> (b & 63) & 1 if is_categorical else b > last_left
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    rows, start, stop = shard.rows, node.start, node.stop
    for is_passive in range(2):
        if feature.is_wide:
            cut = start + _partition_rows(rows + start, stop - start, pointer_to(codes, np.uint16), 1, shard)
        else:
            cut = start + _partition_rows(rows + start, stop - start, codes, feature.stride, shard)
        if is_passive:
            left.passive_start, left.passive_stop, right.passive_start, right.passive_stop = (
                start,
                cut,
                cut,
                stop,
            )
        else:
            left.start, left.stop, right.start, right.stop = start, cut, cut, stop
        rows, start, stop = shard.passive, node.passive_start, node.passive_stop
    if feature.stored_rows:
        worker.unpack_column(shard, shard.training, feature, 0)
        worker.unpack_column(shard, shard.validation, feature, 0)
    return 0
