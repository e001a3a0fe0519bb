"""What a raw column holds (numbers, dates, categories or text), and the numbers that stand for it."""

import datetime
import re
from collections import Counter
from typing import Any, Protocol

import numpy as np

from ..inputs.categories import Levels
from ..inputs.columns import Coded, as_coded, as_number, is_missing

_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ]\d\d:\d\d.*)?")
_FORMATTED = re.compile(r"[$€£¥+-]* ?\d[\d .,:/-]*([%$€£¥]|[AP]M)?")
_UNSPACED_WORD = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{4}")  # Thai, Lao, Japanese, Chinese
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|index|idx|row_?n(o|r|um|umber))|.*[a-z]I[dD]|Unnamed: 0|")
_EPOCH, _DAY = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), datetime.timedelta(days=1)
_DURATIONS, _SECOND = (datetime.timedelta, np.timedelta64), np.timedelta64(1, "s")
_MOST = 0.9  # of the distinct values; the rest are marks such as "?"
_FEWEST_TEXTS = 20


class Reader(Protocol):
    n_levels: int  # 0 unless it gives category codes

    def read(self, column: Any) -> list[np.ndarray]: ...


class Numbers:
    n_levels = 0

    def __init__(self, reads_words_as_missing: bool = False) -> None:
        self.reads_words_as_missing = reads_words_as_missing

    def read(self, column: Any) -> list[np.ndarray]:
        if _has_kind(column, "biuf"):
            return [column]
        if _has_kind(column, "mM") and not np.isnat(column).all():
            raise ValueError(f"it held numbers in fit, but now has dtype {column.dtype}.")
        codes, values = distinct(column)
        if self.reads_words_as_missing:
            values = [value if _is_number(value) else None for value in values]
        return [np.array([*map(as_number, values), np.nan]).take(codes)]


class Durations:
    """In seconds."""

    n_levels = 0

    def read(self, column: Any) -> list[np.ndarray]:
        if _has_kind(column, "m"):
            return [column / _SECOND]
        codes, values = distinct(column)
        return [np.array([*map(_seconds, values), np.nan]).take(codes)]


class Dates:
    """Days since 1970 in UTC, the day of the year, month and week, and the time of day."""

    n_levels = 0

    def __init__(self, reads_words_as_missing: bool = False) -> None:
        self.reads_words_as_missing = reads_words_as_missing

    def read(self, column: Any) -> list[np.ndarray]:
        if _has_kind(column, "M"):
            days = (column - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        else:
            codes, values = distinct(column)
            if self.reads_words_as_missing:
                values = [value if _is_date(value) else None for value in values]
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


class Formatted:
    """Marks amounts or dates such as "1,250" and "03/04/2024", whose meaning depends on the country."""

    n_levels = 0

    def read(self, column: Any) -> list[np.ndarray]:
        return []


def is_numeric_id(name: Any, column: Any, readers: list[Reader]) -> bool:
    """Only its name tells it from a measurement."""
    if not (
        readers and isinstance(readers[0], Numbers) and isinstance(name, str) and _ID_NAME.fullmatch(name)
    ):
        return False
    (values,) = readers[0].read(column)
    return len(np.unique(values)) == len(values) and not (values != np.floor(values)).any()


def readers_of(column: Any) -> list[Reader]:
    """None for a column that is empty or names each row."""
    if _has_kind(column, "biufmM"):
        is_empty = is_missing(column[0]) and np.isnan(column).all()
        return [] if is_empty else [{"M": Dates, "m": Durations}.get(column.dtype.kind, Numbers)()]
    codes, values = distinct(column)
    counts: Counter[Any] = Counter()
    for value, count in zip(values, np.bincount(codes + 1, minlength=len(values) + 1)[1:], strict=True):
        if not is_missing(value):
            counts[value] += int(count)
    if not counts:
        return []
    filled = [value for value in counts if value != ""]
    if (n_dates := sum(map(_is_date, filled))) and n_dates >= _MOST * len(filled):
        return [Dates(n_dates < len(filled))]
    if all(isinstance(value, _DURATIONS) for value in counts):
        return [Durations()]
    readers: list[Reader] = [Categories(counts)] if max(counts.values()) > 1 else []
    has_strings = any(isinstance(value, str) for value in counts)
    numbers = [as_number(value) for value in counts if _is_number(value)]
    # Numbers in a column of categories are categories. Numerals may be amounts, or codes such as postcodes.
    if len(numbers) >= _MOST * len(counts) and (has_strings or isinstance(column, np.ndarray)):
        are_whole = all(number.is_integer() for number in numbers)
        may_be_codes = len(numbers) < len(counts) or (has_strings and are_whole)
        return [Numbers(has_strings), *readers * may_be_codes]
    n_formatted = sum(bool(_FORMATTED.fullmatch(str(value))) for value in counts)
    if n_formatted >= max(_MOST * len(counts), _FEWEST_TEXTS) and len(numbers) < _MOST * len(counts):
        readers.append(Formatted())
    n_gaps = sum(_count_gaps(value) for value in counts if isinstance(value, str))
    is_varied = len(counts) >= max(_FEWEST_TEXTS, min(counts.total() // 20, 1000))
    return [*readers, Text()] if is_varied and n_gaps >= len(counts) else readers


def takes_numbers(reader: Reader) -> bool:
    return reader._levels.has_numbers if isinstance(reader, Categories) else isinstance(reader, Numbers)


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


def _has_kind(column: Any, kinds: str) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in kinds


def _count_gaps(text: str) -> int:
    return text.count(" ") + (0 if text.isascii() else len(_UNSPACED_WORD.findall(text)))


def _seconds(value: Any) -> float:
    if is_missing(value):
        return np.nan
    if not isinstance(value, _DURATIONS):
        raise ValueError(f"it held durations in fit, but now holds {value!r}.")
    return float(np.timedelta64(value) / _SECOND)


def _days(value: Any) -> float:
    if is_missing(value) or value == "":
        return np.nan
    try:
        moment = datetime.datetime.fromisoformat(str(value).replace("/", "-"))
    except ValueError:
        raise ValueError(f"it held dates in fit, but now holds {value!r}.") from None
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) / _DAY


def _is_date(value: Any) -> bool:
    try:
        return bool(_DATE.fullmatch(str(value))) and np.isfinite(_days(value))
    except ValueError:
        return False


def _is_number(value: Any) -> bool:
    try:
        as_number(value)
    except (ValueError, TypeError):
        return False
    return True
