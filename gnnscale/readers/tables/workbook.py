"""Spreadsheets. A sheet is named as if its workbook were a folder: `book.xlsx/Nodes`."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gnnscale.readers.reading import reading

ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")


def file_of(path: Path) -> Path | None:
    """The workbook that the path is, or names a sheet of."""
    books = (each for each in (path, path.parent) if each.suffix.lower() in ENDINGS)
    return next(filter(Path.is_file, books), None)


def sheets_of(book: Path) -> list[Path]:
    """The workbook itself, if only one of its sheets has cells."""
    with _opened(book) as content:
        names = _filled(content)
    return [book / name for name in names] if len(names) > 1 else [book]


def as_csv(path: Path) -> bytes:
    """The sheet as text, whose titles, header and cells are then read as any table's are."""
    book = file_of(path)
    assert book is not None
    out = io.StringIO()
    with _opened(book) as content:
        names = _filled(content) if path == book else [path.name]
        if len(names) != 1:
            raise ValueError(f"it has {len(names)} sheets, so name one as {book}/SHEET")
        has_merges = book.suffix.lower() != ".ods"  # calamine reads none from those
        sheet = content.get_sheet_by_name(names[0], load_merged_cells=has_merges)
        rows = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:  # a cell merged downward holds for each row
                row[left : left + 1] = rows[top][left : left + 1]
        csv.writer(out, delimiter="\t").writerows(map(_cell, row) for row in rows)
    return out.getvalue().encode()


@contextmanager
def _opened(book: Path) -> Iterator[Any]:
    import python_calamine

    with reading(book, "a workbook"):
        try:
            yield python_calamine.CalamineWorkbook.from_path(book)
        except python_calamine.CalamineError as error:
            raise ValueError(error) from error


def _filled(content: Any) -> list[str]:
    sheets = (
        content.get_sheet_by_name(name, load_merged_cells=False) for name in content.sheet_names
    )
    return [sheet.name for sheet in sheets if sheet.height]


def _cell(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value
