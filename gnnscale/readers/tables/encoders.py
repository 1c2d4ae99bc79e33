"""Each kind of column as features. `learn` sees only training rows; `encode` is given any."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.options import FileOptions
from gnnscale.readers.scaling import FEWEST_TO_JUDGE, Scaling, sampled
from gnnscale.readers.spec import Encoding
from gnnscale.readers.tables import dates
from gnnscale.readers.tables.columns import Column, is_missing
from gnnscale.readers.tables.numbers import parse, spelling

MOST_CATEGORIES = 100  # of one column; rarer ones are all zeros
_FIX = "Correct the cell, or train with the column in dataset.categorical or dataset.ignore."


class Encoder:
    kind: ClassVar[str]
    title: ClassVar[str]
    by_kind: ClassVar[dict[str, type["Encoder"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.by_kind[cls.kind] = cls

    @classmethod
    def fit(cls, column: Column, training: np.ndarray, options: FileOptions) -> Self:
        raise NotImplementedError

    @property
    def width(self) -> int:
        raise NotImplementedError

    def encode(self, column: Column, rows: slice) -> np.ndarray:
        raise NotImplementedError

    def change(self, column: Column) -> str | None:
        """How a newer column plainly differs in meaning."""
        raise NotImplementedError

    def saved(self: Any, name: str) -> Encoding:
        return {"name": name, "kind": self.kind, **asdict(self)}

    @classmethod
    def restored(cls, encoding: Encoding) -> "Encoder":
        learned = {key: value for key, value in encoding.items() if key not in ("name", "kind")}
        return cls.by_kind[encoding["kind"]](**learned)


@dataclass
class Numbers(Scaling, Encoder):
    kind = "number"
    title = "numeric features"

    @classmethod
    def fit(cls, column: Column, training: np.ndarray, options: FileOptions) -> Self:
        width = _numbers(column, column.sample(10)).shape[1]
        return cls.learn(_of_width(column, column[sampled(training, width)], width))

    def encode(self, column: Column, rows: slice) -> np.ndarray:
        return self.apply(_of_width(column, column[rows], len(self.scales)))

    def change(self, column: Column) -> str | None:
        some = column[sampled(np.arange(len(column)), len(self.scales))]
        return self.change_in(_of_width(column, some, len(self.scales)))


def _numbers(column: Column, part: Column) -> np.ndarray:
    return parse(part, spelling(column) or "point", _FIX)


def _of_width(column: Column, part: Column, width: int) -> np.ndarray:
    values = _numbers(column, part)
    if values.shape[1] != width and not np.isnan(values).all():
        raise UserError(
            f"{column.origin}: column '{column.name}' has lists of {values.shape[1]} numbers "
            f"where {width} are expected. Give every cell as many."
        )
    return values if values.shape[1] == width else np.full((len(values), width), np.nan)


@dataclass
class Dates(Encoder):
    """How late each is, and where it falls in the year, the week and the day."""

    kind = "date"
    title = "dates"
    PERIODS = (365.2425 * dates.DAY, 7 * dates.DAY, dates.DAY)

    mean: float
    deviation: float
    present: float

    @classmethod
    def fit(cls, column: Column, training: np.ndarray, options: FileOptions) -> Self:
        seconds = cls._seconds(column, column[sampled(training)])
        known = seconds[~np.isnan(seconds)]
        if not len(known):
            return cls(0, 1, 0)
        return cls(known.mean(), max(known.std(), 1), len(known) / len(seconds))

    @property
    def width(self) -> int:
        return 2 + 2 * len(self.PERIODS)

    def encode(self, column: Column, rows: slice) -> np.ndarray:
        seconds = self._seconds(column, column[rows])
        angles = 2 * np.pi * seconds[:, None] / self.PERIODS
        late = (seconds - self.mean) / self.deviation
        # Past the training dates it grows slowly, so that next year is no outlier.
        within = late.clip(-3, 3)
        late = within + np.arcsinh(late - within)
        # The cycles are small, since they are six columns that are most often noise.
        cycles = 0.5 * np.c_[np.sin(angles), np.cos(angles)]
        return np.nan_to_num(np.c_[late, cycles, np.isnan(seconds)])

    def change(self, column: Column) -> str | None:
        return gone(self.present, 1 - is_missing(column.cells).mean(), len(column))

    @staticmethod
    def _seconds(column: Column, part: Column) -> np.ndarray:
        return dates.seconds(part, dates.date_order(column), _FIX)


@dataclass
class Categories(Encoder):
    kind = "category"
    title = "categorical features"

    values: list[str]
    present: float = 0.0  # the share of cells that have one of them

    @classmethod
    def fit(cls, column: Column, training: np.ndarray, options: FileOptions) -> Self:
        texts = category_texts(column[training])
        found = texts.filter(~is_missing(texts)).value_counts()  # in order of first appearance
        counts = found.field(1).to_numpy()
        commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        # Those seen once say nothing of how often a new node has one that was seen.
        covered = counts[commonest][counts[commonest] > 1].sum() / max(len(texts), 1)
        return cls(found.field(0).take(commonest).to_pylist(), float(covered))

    @property
    def width(self) -> int:
        return len(self.values)

    def encode(self, column: Column, rows: slice) -> np.ndarray:
        return self._places(column[rows])[:, None] == np.arange(self.width)

    def change(self, column: Column) -> str | None:
        places = self._places(column[sampled(np.arange(len(column)))])
        return gone(self.present, (places >= 0).mean(), len(places))

    def _places(self, column: Column) -> np.ndarray:
        places = pc.index_in(category_texts(column), pa.array(self.values, pa.string()))
        return np.asarray(places.fill_null(-1))


def category_texts(column: Column) -> Any:
    """Whole numbers lose the .0 that a data frame gives them once one is missing."""
    lower = pc.utf8_lower(pc.utf8_normalize(column.texts, "NFC"))
    return pc.replace_substring_regex(lower, r"^(-?\d+)\.0$", r"\1")


def gone(before: float, now: float, rows: int) -> str | None:
    is_gone = before > 0.2 and now < 0.1 * before and rows >= FEWEST_TO_JUDGE
    return "is nearly all missing, or holds values never seen" if is_gone else None
