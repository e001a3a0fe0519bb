"""What a raw column holds (numbers, dates, categories or text), and the numbers that stand for it."""

import datetime
import re
from collections import Counter
from typing import Any, Protocol

import numpy as np

from ..inputs.categories import Levels
from ..inputs.columns import Coded, as_coded, as_number, is_missing

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_EPOCH, _DAY = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), datetime.timedelta(days=1)
_SECOND = datetime.timedelta(seconds=1)
_NUMERAL_SHARE = 0.9  # of the distinct values; the rest are marks such as "?"
_FEWEST_TEXTS = 20


class Reader(Protocol):
    n_levels: int  # 0 unless it gives category codes

    def read(self, column: Any) -> list[np.ndarray]: ...


class Numbers:
    n_levels = 0

    def __init__(self, reads_words_as_missing: bool = False) -> None:
        self.reads_words_as_missing = reads_words_as_missing

    def read(self, column: Any) -> list[np.ndarray]:
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            return [column]
        codes, values = distinct(column)
        if self.reads_words_as_missing:
            values = [value if _is_number(value) else None for value in values]
        return [np.array([*map(as_number, values), np.nan]).take(codes)]


class Durations:
    """In seconds."""

    n_levels = 0

    def read(self, column: Any) -> list[np.ndarray]:
        if _is_time(column):
            return [column / np.timedelta64(1, "s")]
        codes, values = distinct(column)
        seconds = (np.nan if is_missing(value) else value / _SECOND for value in values)
        return [np.array([*seconds, np.nan]).take(codes)]


class Dates:
    """Days since 1970 in UTC, the day of the year, month and week, and the time of day."""

    n_levels = 0

    def read(self, column: Any) -> list[np.ndarray]:
        if _is_time(column):
            days = (column - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        else:
            codes, values = distinct(column)
            days = np.array([*map(_days, values), np.nan]).take(codes)
        whole = np.floor(days)
        dates = np.nan_to_num(whole).astype(np.int64).astype("M8[D]")
        year, month = (dates.astype(unit).astype("M8[D]").astype(np.int64) for unit in ("M8[Y]", "M8[M]"))
        return [days, whole - year, whole - month, (whole + 3) % 7, np.round((days - whole) * 86_400)]


class Categories:
    """Codes from the commonest value down. Values that were seen once share the last."""

    def __init__(self, counts: Counter[Any]) -> None:
        common = sorted((value for value in counts if counts[value] > 1), key=lambda v: (-counts[v], str(v)))
        self.n_levels = len(common) + 1
        self._levels = Levels(dict.fromkeys(counts, len(common)) | {v: code for code, v in enumerate(common)})

    def read(self, column: Any) -> list[np.ndarray]:
        codes, values = distinct(column)
        return [self._levels.lookup(values).take(codes)]


class Text:
    """A text's length and its shares of digits and capitals. Its words are read apart."""

    n_levels = 0

    def read(self, column: Any) -> list[np.ndarray]:
        figures = [
            (len(text), sum(map(str.isdigit, text)), sum(map(str.isupper, text))) for text in texts(column)
        ]
        length, digits, capitals = np.array(figures, np.float64).T
        return [length, digits / np.maximum(length, 1), capitals / np.maximum(length, 1)]


def readers_of(column: Any) -> list[Reader]:
    """None for a column that names each row, such as an ID."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biufmM":
        return [Dates() if column.dtype.kind == "M" else Durations() if _is_time(column) else Numbers()]
    codes, values = distinct(column)
    counts: Counter[Any] = Counter()
    for value, count in zip(values, np.bincount(codes + 1, minlength=len(values) + 1)[1:], strict=True):
        if not is_missing(value):
            counts[value] += int(count)
    if not counts:
        return []
    if all(map(_is_date, counts)):
        return [Dates()]
    if all(isinstance(value, datetime.timedelta) for value in counts):
        return [Durations()]
    readers: list[Reader] = [Categories(counts)] if max(counts.values()) > 1 else []
    has_strings = any(isinstance(value, str) for value in counts)
    numbers = [as_number(value) for value in counts if _is_number(value)]
    # Numbers in a column of categories are categories. Numerals may be amounts, or codes such as postcodes.
    if len(numbers) >= _NUMERAL_SHARE * len(counts) and (has_strings or isinstance(column, np.ndarray)):
        are_whole = all(number.is_integer() for number in numbers)
        may_be_codes = len(numbers) < len(counts) or (has_strings and are_whole)
        return [Numbers(has_strings), *readers * may_be_codes]
    n_spaces = sum(value.count(" ") for value in counts if isinstance(value, str))
    is_varied = len(counts) >= max(_FEWEST_TEXTS, min(counts.total() // 20, 1000))
    return [*readers, Text()] if is_varied and n_spaces >= len(counts) else readers


def distinct(column: Any) -> Coded:
    """Without the values that no row holds."""
    codes, values = as_coded(column)
    is_used = np.zeros(len(values) + 1, bool)
    is_used[codes] = True
    used = np.flatnonzero(is_used[:-1])
    renumbered = np.full(len(is_used), -1)
    renumbered[used] = np.arange(len(used))
    is_index = hasattr(values, "take")
    return Coded(
        renumbered.take(codes), values.take(used).tolist() if is_index else [values[i] for i in used]
    )


def texts(column: Any) -> list[str]:
    codes, values = distinct(column)
    strings = [*("" if is_missing(value) else str(value) for value in values), ""]
    return [strings[code] for code in codes.tolist()]


def _is_time(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "mM"


def _days(value: Any) -> float:
    if is_missing(value):
        return np.nan
    try:
        moment = datetime.datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"it held dates in fit, but now holds {value!r}.") from None
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) / _DAY


def _is_date(value: Any) -> bool:
    try:
        return bool(_ISO_DATE.fullmatch(str(value))) and np.isfinite(_days(value))
    except ValueError:
        return False


def _is_number(value: Any) -> bool:
    try:
        as_number(value)
    except (ValueError, TypeError):
        return False
    return True
