"""The public benchmarks, in the folders that PyG and OGB keep them in."""

from dataclasses import dataclass
from pathlib import Path

from gnnscale.datasets.download import Downloaded, fetch
from gnnscale.readers import layouts, ogb
from gnnscale.readers.options import ReadOptions
from gnnscale.store.source import RawGraph


@dataclass
class Reddit(Downloaded):
    url: str

    def files(self) -> list[Path]:
        return fetch(
            self.url, Path(self.root) / "reddit" / "raw", layouts.REDDIT_FILES, archive=True
        )

    def read(self) -> RawGraph:
        return layouts.read_reddit(self.files()[0].parent)


@dataclass
class Flickr(Downloaded):
    urls: list[str]  # in the order of `layouts.SAINT_FILES`

    def files(self) -> list[Path]:
        named = zip(self.urls, layouts.SAINT_FILES, strict=True)
        return [fetch(url, Path(self.root) / "flickr" / "raw", [name])[0] for url, name in named]

    def read(self) -> RawGraph:
        return layouts.read_saint(self.files()[0].parent, ReadOptions())


@dataclass
class OGB(Downloaded):
    graph: str
    split: str
    url: str
    directed: bool = False

    def files(self) -> list[Path]:
        return fetch(
            self.url, Path(self.root) / self.graph, ogb.ogb_files(self.split), archive=True
        )

    def read(self) -> RawGraph:
        options = ReadOptions(directed=self.directed, split=self.split)
        return ogb.read_ogb(Path(self.root) / self.graph, options)


@dataclass
class IMDB(Downloaded):
    url: str

    def files(self) -> list[Path]:
        return fetch(self.url, Path(self.root) / "imdb" / "raw", layouts.IMDB_FILES, archive=True)

    def read(self) -> RawGraph:
        return layouts.read_imdb(self.files()[0].parent)
