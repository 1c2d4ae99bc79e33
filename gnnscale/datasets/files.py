"""A user's own graph, in whichever form it comes."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from gnnscale.core.options import Options
from gnnscale.errors import UserError
from gnnscale.readers import layouts, ogb, tu
from gnnscale.readers.collections import read_one_or_many
from gnnscale.readers.finding import FEATURE_ENDINGS, SPLIT_ENDINGS, GraphFiles, find_files
from gnnscale.readers.options import FileOptions, ReadOptions
from gnnscale.readers.reading import Npz
from gnnscale.readers.tables import workbook
from gnnscale.store.source import STRUCTURAL, RawGraph

FEATURE_WORDS = ("auto", "columns", *STRUCTURAL)
# The keys that may name a file, and the endings by which they then do.
FILE_KEYS: dict[str, str | tuple[str, ...]] = {
    "path": "",
    "edges": "",
    "nodes": "",
    "examples": "",
    "members": "",
    "features": FEATURE_ENDINGS,
    "split": SPLIT_ENDINGS,
}


class Files(FileOptions):
    @classmethod
    def locate(cls, options: Options) -> Options:
        located = dict(options)
        if located.get("path") is None and not located.get("edges"):
            raise UserError(
                "dataset=files needs a graph. Add dataset.path=FOLDER_OR_FILE, or "
                "dataset.edges=FILE and dataset.nodes=FILE."
            )
        for key, endings in FILE_KEYS.items():
            value = located.get(key)
            if value is not None and str(value).endswith(endings):
                located[key] = _located(key, value, None if key == "path" else located.get("path"))
            elif key == "features" and isinstance(value, str) and value not in FEATURE_WORDS:
                raise UserError(
                    f"dataset.features is '{value}', but must be {', '.join(FEATURE_WORDS)}, an "
                    ".npy or .json file, or a list of columns such as [a,b]."
                )
            elif key == "split" and value is not None:
                located[key] = str(value)
        return located

    def files(self) -> list[Path]:
        return find_files(self).paths()

    def read(self) -> RawGraph:
        found = find_files(self)
        if found.layout == "tables":
            from gnnscale.readers.tables.graph import read_tables

            raw = read_tables(self, found)
        else:
            self._check_keys_fit_arrays()
            raw = self._read_arrays(found)
        return replace(raw, notes=[*raw.notes, *found.notes()])

    def _check_keys_fit_arrays(self) -> None:
        shared = {"path", *(each.name for each in fields(ReadOptions))}
        for key in (each.name for each in fields(self) if each.name not in shared):
            if getattr(self, key) not in (None, [], "auto", *STRUCTURAL) and not self.trained_on:
                raise UserError(
                    f"dataset.{key} is for tables, and {self.path} holds arrays. Remove it."
                )

    def _read_arrays(self, found: GraphFiles) -> RawGraph:
        path = found.whole[0]
        if found.layout == "ogb":
            return ogb.read_ogb(Path(str(self.path)), self)
        if found.layout == "tu":
            return tu.read_tu(path, next(iter(found.splits), None), self)
        if found.layout == "saint":
            return layouts.read_saint(path.parent, self)
        if found.layout == "torch":
            from gnnscale.readers import pyg

            return pyg.read_object(str(path), pyg.load_file(path), self)
        if found.layout == "matlab":
            from gnnscale.readers.matlab import load_matlab

            return read_one_or_many(str(path), load_matlab(path), self)
        return read_one_or_many(str(path), Npz(path), self)


def _located(key: str, name: Any, folder: str | None) -> Any:
    """A file may be named from the graph's folder, or from the current one."""
    if isinstance(name, dict):
        return {str(part): _located(key, file, folder) for part, file in name.items()}
    if isinstance(name, list):
        return [_located(key, file, folder) for file in name]
    places = [Path(folder or "", str(name)), Path(str(name)).expanduser()]
    # os.path never raises. A sheet is named as if its workbook were a folder.
    found = [place for place in places if os.path.exists(place)]  # noqa: PTH110
    found += [each for each in places if os.path.isfile(each.parent) and workbook.file_of(each)]  # noqa: PTH113
    if found:
        return str(found[0].absolute())
    raise UserError(f"dataset.{key}={name} does not exist. Check the path.")
