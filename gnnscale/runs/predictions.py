"""The table that `predict` writes."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.runs.files import replacing
from gnnscale.runs.spreadsheet import FORMULA, NUMBER


def write_tables(path: Path, tables: Iterator[pa.Table]) -> int:
    """Returns the number of rows."""
    from pyarrow import csv, parquet

    is_csv = path.suffix.lower() == ".csv"
    tables = map(_inert, tables) if is_csv else tables
    first = next(tables)
    rows = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(path) as draft,
        (csv.CSVWriter if is_csv else parquet.ParquetWriter)(str(draft), first.schema) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _inert(table: pa.Table) -> pa.Table:
    """Text that a spreadsheet would run gets a leading quote."""
    for i, column in enumerate(table.columns):
        if not pa.types.is_primitive(column.type):
            runs = pc.and_not(
                pc.match_substring_regex(column, FORMULA), pc.match_substring_regex(column, NUMBER)
            )
            table = table.set_column(
                i,
                table.field(i),
                pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column),
            )
    return table
