"""What a column holds, judged by a sample of its cells."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.names import words
from gnnscale.readers.options import FileOptions
from gnnscale.readers.tables.columns import Column, joined, matches
from gnnscale.readers.tables.dates import holds_dates
from gnnscale.readers.tables.encoders import Categories, Dates, Encoder, Numbers
from gnnscale.readers.tables.numbers import parse, spelling, split_lists
from gnnscale.readers.tables.text import Sentences, Tags, Words, tags_of

EMPTY = Caveat("left out as empty")
IDENTIFIER = Caveat("left out as identifiers (see dataset.numeric and dataset.categorical)")
FEW_VALUES = 12  # with no more than this, a column is not taken for an identifier
KEY_WORDS = ("id", "key", "uuid", "guid")
_CODE_WORDS = (*KEY_WORDS, "code", "zip", "zipcode", "postcode", "phone")
TIME_WORDS = {"ts", "time", "timestamp", "date", "at", "epoch", "datetime"}


def propose_encoder(column: Column, options: FileOptions) -> type[Encoder] | str:
    """Or the reason why the column is no feature."""
    sample = column.sample()
    if not len(sample):
        return EMPTY
    if holds_dates(sample):
        return Dates
    written = spelling(column)
    is_key = words(column.name)[-1] in _CODE_WORDS
    if written == "list" and is_key:  # such as a phone number
        return IDENTIFIER
    if written == "list":
        lists = joined(split_lists(sample.texts[:2000]))
        return Tags if are_sets(f"{column.origin}: '{column.name}'", lists, options) else Numbers
    distinct = len(sample.cells.unique())
    hardly_repeats = distinct > max(FEW_VALUES, len(sample) // 2)
    if written is None:
        return _text_encoder(sample, hardly_repeats, is_key, options)
    values = parse(sample, written, "Correct the cell, or list the column in dataset.categorical.")
    if (values % 1 > 0).any():
        return Numbers
    if (is_key and distinct > 2) or matches(sample.texts, r"^0\d+$").any():
        return IDENTIFIER if hardly_repeats else Categories
    is_timed = not TIME_WORDS.isdisjoint(words(column.name))
    is_unique = hardly_repeats and distinct == len(sample)
    return IDENTIFIER if is_unique and not is_timed and _are_serial(column, values) else Numbers


def _are_serial(column: Column, values: np.ndarray) -> bool:
    """Whether distinct whole numbers were counted off."""
    steps = np.diff(np.sort(values[:, 0]))
    return bool(steps.sum() < 1.1 * len(column) or (steps == steps[0]).all())


def _text_encoder(
    sample: Column, hardly_repeats: bool, is_key: bool, options: FileOptions
) -> type[Encoder] | str:
    cells = list(dict.fromkeys(sample.texts[:2000].to_pylist()))
    lists = [tags_of(cell) for cell in cells]
    tags = Counter(tag for each in lists for tag in each)
    is_wordy = np.median([len(tag.split()) for tag in tags] or [0]) > 2
    is_listed = 4 * sum(len(each) > 1 for each in lists) > len(cells)
    if is_listed and not is_wordy and 2 * len(tags) <= tags.total() and len(cells) > 2:
        return Tags
    lengths = pc.count_substring_regex(sample.texts, r"\S+|[\p{Han}\p{Hiragana}\p{Katakana}]")
    is_prose = np.median(np.asarray(lengths)) >= 3 and not is_key
    if is_prose and (hardly_repeats or len(cells) > 100):
        return Sentences if options.text else Words
    return IDENTIFIER if hardly_repeats else Categories


def are_sets(what: str, lists: pa.Array, options: FileOptions) -> bool:
    """Whether lists of numbers name the features that a node has, and are not its vector."""
    texts = lists.flatten().cast(pa.string())
    if options.lists or not matches(texts, r"^\d{0,9}$").all():
        return options.lists == "sets"
    lengths = np.asarray(lists.value_lengths().fill_null(0))
    if (lengths != lengths[0]).any():
        return True
    if len(lengths) < 3 or lengths[0] < 2 or matches(texts, "^$").any():
        return False
    rows = np.asarray(texts.cast(pa.int64())).reshape(len(lengths), -1)
    keeps_places = sum(len(np.unique(place)) for place in rows.T) == len(np.unique(rows))
    if _repeats(rows) or keeps_places:
        return False
    # No row has a number twice. Had each place been filled apart, would many have had?
    shuffled = np.random.default_rng(0).permuted(rows, axis=0)
    if (np.diff(rows) > 0).all() or _repeats(shuffled) >= 5:
        return True
    raise UserError(
        f"{what} has lists such as {rows[0, :5].tolist()}, which may be a node's measurements or "
        "the numbers of its features. Say which: dataset.lists=vectors or dataset.lists=sets."
    )


def _repeats(rows: np.ndarray) -> int:
    return int((np.diff(np.sort(rows)) == 0).any(1).sum())
