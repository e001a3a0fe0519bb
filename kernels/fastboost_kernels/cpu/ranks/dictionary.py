"""Numbers the values of dense columns that have few, in the order they appear, with no sort of the rows."""

import numpy as np

from ...records import Pointer, Record, record
from ..binning import BYTE_CODES, Binner
from ..compiler import kernel
from ..memory import as_int, pointer_to
from .features import Feature

_SLOT_BITS = 12
_BLOCK_ROWS = 256  # their cache lines in a row-major table stay close while its columns are read in turn
_CODED_AT_ONCE = 2**23  # values: short calls let Ctrl-C in


@record
class Dictionaries(Record):
    """A hash table for each of some columns. A slot holds a code, and code 0 doubles as the empty slot."""

    reader: Binner
    features: Pointer[Feature]  # the codes go where the ranks will be
    columns: Pointer[np.int64]
    n_columns: int
    slots: Pointer[np.uint8]
    values: Pointer[np.float64]  # for each code. Zeros and NaNs with other bits get codes of their own
    n_codes: Pointer[np.int64]  # above BYTE_CODES once a column is given up
    block: Pointer[np.float64]


@kernel
def encode_rows(job: Dictionaries, start: int, stop: int) -> None:
    reader, block = job.reader, pointer_to(job.block, np.int64)
    while start < stop:
        count = min(_BLOCK_ROWS, stop - start)
        for place in range(job.n_columns):
            n_codes, column = job.n_codes[place], job.columns[place]
            if n_codes > BYTE_CODES:
                continue
            reader.read(reader.table, column, reader.index, start, count, job.block)
            slots, codes = job.slots + (place << _SLOT_BITS), job.features[column].ranks + start
            known = pointer_to(job.values, np.int64) + place * BYTE_CODES
            if not n_codes:
                known[0], n_codes = block[0], 1
            for i in range(count):
                bits = block[i]
                mixed = np.uint64(bits ^ (bits >> 29)) * np.uint64(0x9E3779B97F4A7C15)
                slot = as_int(mixed >> np.uint64(64 - _SLOT_BITS))
                code = slots[slot]
                while known[code] != bits:
                    if code:
                        slot += 1
                        slot &= (1 << _SLOT_BITS) - 1
                        code = slots[slot]
                    elif n_codes < BYTE_CODES:
                        slots[slot], known[n_codes], code = n_codes, bits, n_codes
                        n_codes += 1
                    else:
                        n_codes = BYTE_CODES + 1
                        break
                codes[i] = code
            job.n_codes[place] = n_codes
        start += count


@kernel
def translate(addresses: Pointer[np.int64], n_columns: int, n_rows: int, rank_of: Pointer[np.uint8]) -> None:
    for column in range(n_columns):
        ranks, own = pointer_to(addresses[column], np.uint8), rank_of + column * BYTE_CODES
        for i in range(n_rows):
            ranks[i] = own[ranks[i]]


KERNELS = encode_rows, translate


def encode(
    reader: Binner, features: np.ndarray, columns: np.ndarray, n_rows: int, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the columns whose codes fit in a byte, and a row for each with the value of every code."""
    values, n_codes = np.empty((len(columns), BYTE_CODES)), np.zeros(len(columns), np.int64)
    job = Dictionaries(
        reader=reader,
        features=features,
        columns=columns,
        n_columns=len(columns),
        slots=np.zeros(len(columns) << _SLOT_BITS, np.uint8),
        values=values,
        n_codes=n_codes,
        block=np.empty(_BLOCK_ROWS),
    )
    step = _CODED_AT_ONCE // len(columns)
    for start in range(0, n_rows, step):
        if not stop[0]:
            encode_rows(job, start, min(start + step, n_rows))
    fits = (n_codes <= BYTE_CODES) & (stop[0] == 0)
    return columns[fits], np.where(np.arange(BYTE_CODES) < n_codes[:, None], values, values[:, :1])[fits]
