"""How much of the host's memory a process may use."""

import re
from dataclasses import dataclass
from functools import cached_property

from gnnscale.runtime import limits, resident
from gnnscale.runtime.resident import INTERPRETER_BYTES, MIB

CACHED_SHARE = 0.75  # of the memory
NODE_BYTES = 40  # of degrees, splits and renumbering


def parse_size(size: object) -> int | None:
    """Bytes from text such as 4GiB or 500 MB, or None if it is no size."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d*)?) ?([kmgt])(ib|i|b|)", str(size).strip().lower())
    if not found:
        return None
    number, prefix, ending = found.groups()
    base = 1000 if ending == "b" else 1024
    return int(float(number) * base ** ("kmgt".index(prefix) + 1))


@dataclass(frozen=True)
class Memory:
    budget: int | None = None

    @cached_property
    def limit(self) -> int:
        """The budget, the container's limit or the machine's, whichever is least."""
        return min(filter(None, (self.budget, limits.granted_bytes(), resident.machine_bytes())))

    @property
    def spare(self) -> int:
        """The limit less the interpreter. Unlike what is free now, it is the same in every run."""
        return max(self.limit - INTERPRETER_BYTES, 16 * MIB)

    @property
    def chunk_floats(self) -> int:
        """The size of a chunk of rows. A layer may hold several, and its tables need room too."""
        return min(2**24, self.share(64))

    def holds(self, size: int) -> bool:
        """Whether files of that size stay in the page cache, which no budget counts."""
        return size <= CACHED_SHARE * min(
            filter(None, (limits.granted_bytes(), resident.machine_bytes()))
        )

    def room_for_rows(self, nodes: int, processes: int = 1) -> int:
        """Bytes for the rows that are brought in from a larger file."""
        spare = self.spare if self.budget else self.spare * 2 // (3 * processes)
        return max(spare * 3 // 4 - NODE_BYTES * nodes, spare // 4)

    def share(self, cost: int) -> int:
        """How many items of `cost` bytes to take at once: a power of two."""
        return 1 << (self.spare // cost).bit_length() - 1

    def available(self) -> int:
        """How much more this process may take now."""
        return min(resident.machine_free_bytes(), self.limit - resident.usage().private)
