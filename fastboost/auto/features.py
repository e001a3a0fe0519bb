"""A raw table as the one matrix that all members take their rows from. No target is looked at."""

import functools
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from ..devices import CPU, to_host
from ..inputs.frames import open_frame
from ..inputs.schema import is_probe
from ..inputs.source import Source, as_array, map_columns, open_source
from .columns import Formatted, Text, is_numeric_id, readers_of, takes_numbers, texts

_LARGEST = 1e150  # infinity becomes this, whose square is still finite
_MOST_TERMS = 20_000  # of each kind, in each text column
_SPELLED_CHARACTERS = 300


class Layout(NamedTuple):
    """The matrix has a column for each of `n_levels`. If it is sparse, the terms follow them."""

    n_levels: tuple[int, ...]  # 0 for numbers
    n_terms: int
    counts_terms: bool  # False if they are the user's own sparse columns

    @property
    def categorical(self) -> list[int]:
        return np.flatnonzero(self.n_levels).tolist()


def indexable_table(X: Any) -> tuple[Any, Source]:
    """X in a form whose rows can be taken, and its shape and names. No column is read yet."""
    frame = open_frame(X)
    if (
        frame
        and frame.n_rows
        and frame.names
        and not (nw.dependencies.is_pandas_dataframe(X) and hasattr(X, "sparse"))
    ):
        return X, Source((frame.n_rows, len(frame.names)), frame.names)
    if not frame and not sparse.issparse(X):
        X = to_host(as_array(X))
        if X.ndim == 2 and X.size and X.dtype.kind in "mM":
            return X, Source(X.shape, None)
    source = open_source(X, CPU)
    return X if source.matrix is None else source.matrix, source


class Features:
    layout: Layout
    formatted: tuple[Any, ...] = ()  # the columns that look like amounts or dates, but are not read as such
    ids: tuple[str, ...] = ()  # the numeric columns that were dropped for their names

    def fit_transform(self, X: Any) -> Any:
        """`X` is from `indexable_table`."""
        if sparse.issparse(X):
            self._terms = np.unique(X.indices)
            if not len(self._terms):
                self._terms = np.zeros(1, np.int64)
            self.layout = Layout((), len(self._terms), False)
            return self.transform(X)
        names, columns = _columns(X)
        self._readers = map_columns(readers_of, names, columns)
        for number, name in enumerate(names or ()):
            if is_numeric_id(name, columns[number], self._readers[number]):
                self._readers[number], self.ids = [], (*self.ids, name)
        read = [pair for part in map_columns(_read, names, columns, self._readers) for pair in part]
        self.formatted = tuple(
            names[number] if names else number
            for number, readers in enumerate(self._readers)
            if any(isinstance(reader, Formatted) for reader in readers)
        )
        self._varies = [_varies(values) for values, _ in read]
        self._vocabularies: list[tuple[int, CountVectorizer]] = []
        counts = []
        for number, readers in enumerate(self._readers):
            if any(isinstance(reader, Text) for reader in readers):
                for vocabulary in _vocabularies():
                    try:
                        counts.append(vocabulary.fit_transform(texts(columns[number])))
                    except ValueError:  # no term occurs twice
                        continue
                    self._vocabularies.append((number, vocabulary))
        n_levels = tuple(n for (_, n), varies in zip(read, self._varies, strict=True) if varies)
        self.layout = Layout(n_levels or (0,), sum(part.shape[1] for part in counts), True)
        return self._matrix(read, counts, X.shape[0])

    def transform(self, X: Any) -> Any:
        if not self.layout.n_levels:
            matrix = X if sparse.issparse(X) else np.asarray(X, np.float64)
            terms = sparse.csr_array(matrix)[:, self._terms].astype(np.float64)
            terms.data.clip(-_LARGEST, _LARGEST, out=terms.data)
            return terms
        if is_probe(X, len(self._readers)):
            X = np.array([[0.0 if all(map(takes_numbers, readers)) else np.nan for readers in self._readers]])
        names, columns = _columns(X.toarray() if sparse.issparse(X) else X)
        read = [pair for part in map_columns(_read, names, columns, self._readers) for pair in part]
        counts = [vocabulary.transform(texts(columns[number])) for number, vocabulary in self._vocabularies]
        return self._matrix(read, counts, X.shape[0])

    def _matrix(self, read: list[tuple[np.ndarray, int]], counts: list[Any], n_rows: int) -> Any:
        kept = [values for (values, _), varies in zip(read, self._varies, strict=True) if varies]
        dense = np.array(kept or [np.zeros(n_rows)], np.float64).T
        dense = np.clip(dense, -_LARGEST, _LARGEST, out=np.empty(dense.shape))
        return sparse.hstack([sparse.csr_array(dense), *counts], "csr", np.float64) if counts else dense


def _columns(X: Any) -> tuple[list[Any] | None, list[Any]]:
    frame = open_frame(X)
    if frame is None:
        return None, list(X.T)

    def read(number: int, column: Any) -> Any:
        try:
            return frame.read(column)
        except ValueError:  # dates, durations and other types that the members themselves refuse
            values = nw.from_native(X, eager_only=True)[:, number].to_numpy()
            if values.dtype.kind not in "mMO":
                raise
            return values

    return frame.names, map_columns(read, frame.names, range(len(frame.names)), frame.columns)


def _read(column: Any, readers: list[Any]) -> list[tuple[np.ndarray, int]]:
    return [(values, reader.n_levels) for reader in readers for values in reader.read(column)]


def _varies(values: np.ndarray) -> bool:
    return not ((values == values[0]).all() or np.isnan(values).all())


def _vocabularies() -> list[CountVectorizer]:
    """Words and pairs of words, and the runs of letters at the start of a text."""
    new = functools.partial(CountVectorizer, min_df=2, max_features=_MOST_TERMS)
    return [new(ngram_range=(1, 2)), new(analyzer="char_wb", ngram_range=(2, 4), preprocessor=_opening)]


def _opening(text: str) -> str:
    return text[:_SPELLED_CHARACTERS].lower()
