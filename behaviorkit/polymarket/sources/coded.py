"""A column of text that repeats, kept so that most work is done once for each value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.files.spellings import matches


@dataclass(frozen=True)
class Coded:
    """Row i holds `values[codes[i]]`."""

    values: pa.Array
    codes: np.ndarray

    @staticmethod
    def of(text: pa.Array) -> "Coded":
        coded = text.dictionary_encode()
        return Coded(coded.dictionary, coded.indices.to_numpy())

    @staticmethod
    def repeat(text: str, size: int) -> "Coded":
        return Coded(pa.array([text]), np.zeros(size, np.int32))

    def map(self, change: Callable[[pa.Array], pa.Array]) -> "Coded":
        return Coded(change(self.values), self.codes)

    def map_each(self, change: Callable[[str], str]) -> "Coded":
        return Coded(pa.array(map(change, self.values.to_pylist()), pa.string()), self.codes)

    def isin(self, *words: str) -> np.ndarray:
        return np.asarray(pc.is_in(self.values, pa.array(words)))[self.codes]

    def matches(self, pattern: str) -> np.ndarray:
        return matches(self.values, pattern)[self.codes]

    def where(self, mask: np.ndarray, other: "Coded | None" = None) -> "Coded":
        """This column in the rows of `mask`. The rest are from `other`, or else empty."""
        other = other or Coded.repeat("", len(mask))
        codes = np.where(mask, self.codes, other.codes + len(self.values))
        return Coded(pa.concat_arrays([self.values, other.values]), codes)

    def keep(self, rows: np.ndarray) -> "Coded":
        """Only these rows, and only the values in them."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        return Coded(self.values.filter(used), (np.cumsum(used, dtype=np.int32) - 1)[codes])

    def plain(self) -> pa.Array:
        return self.values.take(self.codes)
