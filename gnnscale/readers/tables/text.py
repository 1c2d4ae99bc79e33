"""Free text and lists of tags as features."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.options import FileOptions
from gnnscale.readers.scaling import sampled
from gnnscale.readers.tables.columns import Column, is_missing
from gnnscale.readers.tables.encoders import Encoder, category_texts, gone

FEWEST_TERMS = 512
MOST_TERMS = 4096
TERM_CELLS = 2**28  # features are stored in full, so a larger table gets fewer terms


def tags_of(cell: str) -> list[str]:
    """Spaces part only numbers, as in `3 17 40`."""
    if re.fullmatch(r"[][(){}\d\s,;|]*", cell):
        gaps = r"[\s,;|]+"
    else:
        gaps = "[|;]" if re.search("[|;]", cell) else ","
    return [tag for piece in re.split(gaps, cell) if (tag := piece.strip("[](){}'\" "))]


def _cells(column: Column) -> list[str]:
    texts = category_texts(column)
    return [
        "" if is_blank else text
        for text, is_blank in zip(texts.to_pylist(), is_missing(texts), strict=True)
    ]


@dataclass
class Words(Encoder):
    """TF-IDF over the commonest terms."""

    kind = "text"
    title = "text"

    terms: list[str]
    weights: list[float]
    present: float

    @classmethod
    def _vectorizer(cls, **options: Any) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer  # it takes a second to load

        return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **options)

    @classmethod
    def fit(cls, column: Column, training: np.ndarray, options: FileOptions) -> Self:
        most = int(np.clip(TERM_CELLS // len(column), FEWEST_TERMS, MOST_TERMS))
        vectorizer = cls._vectorizer(max_features=most, min_df=2)
        try:
            matrix = vectorizer.fit_transform(_cells(column[sampled(training)]))
        except ValueError:  # no term occurs twice
            return cls([], [], 0)
        present = float((np.diff(matrix.indptr) > 0).mean())
        return cls(vectorizer.get_feature_names_out().tolist(), vectorizer.idf_.tolist(), present)

    @property
    def width(self) -> int:
        return len(self.terms)

    def encode(self, column: Column, rows: slice) -> np.ndarray:
        cells = _cells(column[rows])
        return self._fitted.transform(cells).toarray() if self.terms else np.empty((len(cells), 0))

    def change(self, column: Column) -> str | None:
        rows = self.encode(column[sampled(np.arange(len(column)), most=1000)], slice(0, None))
        return gone(self.present, rows.any(1).mean(), len(rows))

    @cached_property
    def _fitted(self) -> Any:
        vectorizer = self._vectorizer(vocabulary=self.terms)
        vectorizer.idf_ = np.array(self.weights, np.float32)
        return vectorizer


class Tags(Words):
    """A flag for each of the commonest tags."""

    kind = "tags"
    title = "lists of tags"

    @classmethod
    def _vectorizer(cls, **options: Any) -> Any:
        return super()._vectorizer(analyzer=tags_of, binary=True, norm=None, **options)

    def encode(self, column: Column, rows: slice) -> np.ndarray:
        return super().encode(column, rows) > 0


@dataclass
class Sentences(Encoder):
    """The vectors of a sentence-transformers model."""

    kind = "sentences"
    title = "text, by a language model"

    model: str
    size: int
    present: float

    @classmethod
    def fit(cls, column: Column, training: np.ndarray, options: FileOptions) -> Self:
        present = float(1 - is_missing(column[training].cells).mean())
        encoder = cls(str(options.text), 0, present)
        encoder.size = encoder.encode(column, slice(0, 1)).shape[1]
        return encoder

    @property
    def width(self) -> int:
        return self.size

    def encode(self, column: Column, rows: slice) -> np.ndarray:
        return self._loaded.encode(_cells(column[rows]), normalize_embeddings=True)

    def change(self, column: Column) -> str | None:
        return gone(self.present, 1 - is_missing(column.cells).mean(), len(column))

    @cached_property
    def _loaded(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise UserError("dataset.text needs: pip install sentence-transformers.") from error
        try:
            # Neither the model's own code nor kernels from the hub are run.
            plainly = {"use_kernels": False}
            return SentenceTransformer(self.model, trust_remote_code=False, model_kwargs=plainly)
        except (OSError, ValueError) as error:
            raise UserError(
                f"dataset.text={self.model} cannot be loaded: {str(error).splitlines()[0]} Name a "
                "sentence-transformers model, or its folder."
            ) from error
