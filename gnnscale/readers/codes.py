"""Arrays with columns of category codes, which become flags that a weight then embeds."""

from dataclasses import asdict
from typing import Any

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.scaling import Scaling, sampled
from gnnscale.readers.spec import Encoding

MOST_CODES = 128  # in a column of whole numbers; with more, it measures something
MOST_NAMED_CODES = 10_000  # in one that is said to hold codes; rarer ones get no flag
MOST_COLUMNS = 64  # more whole numbers are counts, as of words


class Coded:
    """`values` are numbers, or codes if their type is whole; `codes` are codes in any case."""

    def __init__(self, origin: str, values: np.ndarray | None, codes: np.ndarray | None) -> None:
        self.origin = origin
        self.parts = [each.reshape(len(each), -1) for each in (values, codes) if each is not None]
        self.columns = [column for part in self.parts for column in part.T]
        self.first_code = 0 if values is None else self.parts[0].shape[1]
        self.may_be_codes = values is not None and values.dtype.kind in "iu"
        self.may_be_codes &= self.first_code <= MOST_COLUMNS

    def learn(self, rows: np.ndarray) -> Encoding:
        """From some ascending rows."""
        codes = [self._codes_of(number, rows) for number in range(len(self.columns))]
        numbers = [column for column, each in zip(self.columns, codes, strict=True) if not each]
        if not numbers:
            return {"codes": codes, "scaling": None}
        rows = sampled(rows, len(numbers))
        sample = np.stack([column[rows] for column in numbers], 1).astype(np.float64)
        sample[np.isinf(sample)] = np.nan  # the store names it
        return {"codes": codes, "scaling": asdict(Scaling.learn(sample))}

    def _codes_of(self, number: int, rows: np.ndarray) -> list[int]:
        is_named = number >= self.first_code
        if not (is_named or self.may_be_codes):
            return []
        found, counts = np.unique(self.columns[number][rows], return_counts=True)
        if not is_named and (len(found) > MOST_CODES or np.isin(found, (0, 1)).all()):
            return []
        return sorted(found[np.argsort(-counts, kind="stable")[:MOST_NAMED_CODES]].tolist())

    def use(self, encoding: Encoding) -> None:
        if len(encoding["codes"]) != len(self.columns):
            raise UserError(
                f"The model was trained on {len(encoding['codes']):,} columns, but {self.origin} "
                f"has {len(self.columns):,}. Give it in the same form."
            )
        self.codes = [np.array(each) for each in encoding["codes"]]
        self.scaling = encoding["scaling"] and Scaling(**encoding["scaling"])
        self.width = sum(map(len, self.codes)) + (self.scaling.width if self.scaling else 0)

    def rows(self, rows: slice) -> Any:
        """As SciPy's CSR. A code that training never saw has no flag."""
        import scipy.sparse

        cells = [column for part in self.parts for column in np.ascontiguousarray(part[rows].T)]
        places, values, numbers = [], [], []
        done = 0
        for column, codes in zip(cells, self.codes, strict=True):
            if len(codes):
                at = codes[:-1].searchsorted(column)
                places.append(at + done)
                values.append(codes[at] == column)
                done += len(codes)
            else:
                numbers.append(column)
        if self.scaling:
            with np.errstate(all="ignore"):
                values += list(self.scaling.apply(np.stack(numbers, 1).astype(np.float64)).T)
            places += [np.full(len(cells[0]), place) for place in range(done, self.width)]
        entries = np.stack(values, 1, dtype=np.float32).ravel()
        indptr = np.arange(0, len(entries) + 1, len(values))
        columns = np.stack(places, 1, dtype=np.int32).ravel()
        matrix = scipy.sparse.csr_array((entries, columns, indptr), (len(cells[0]), self.width))
        matrix.eliminate_zeros()
        return matrix
