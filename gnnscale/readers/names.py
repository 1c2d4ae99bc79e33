"""How the names of columns, arrays and files are compared."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

SHOWN = 8


def plain(name: object) -> str:
    """`Node ID` is `node_id`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().strip(":").casefold())


def _gapless(name: object) -> str:
    return plain(name).replace("_", "")


def words(name: object) -> list[str]:
    """`storeId` is store and id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"[^\W_]+", spaced.casefold()) or [""]


def position(names: Sequence[str], *wanted: object) -> int | None:
    """Of the first wanted name that is there, in any letter case and with any gaps."""
    spellings: list[Callable[[object], str]] = [str, plain, _gapless]
    known = [[spell(name) for name in names] for spell in spellings]
    for name in wanted:
        for spell, spelled in zip(spellings, known, strict=True):
            if spell(name) in spelled:
                return spelled.index(spell(name))
    return None


def some(names: Sequence[str], shown: int = SHOWN) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def stem_of(path: Path) -> str:
    return path.name.partition(".")[0]
