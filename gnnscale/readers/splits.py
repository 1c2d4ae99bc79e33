"""A split, as lists of nodes or as masks, and the choice among several."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.names import some, stem_of, words
from gnnscale.readers.options import FileOptions, ReadOptions
from gnnscale.readers.reading import Npz, read_json, reading, whole_numbers
from gnnscale.store.labels import Labels, Split, draw_fold

PART_OF = {
    **dict.fromkeys(["train", "training", "tr"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev", "va"], "val"),
    **dict.fromkeys(["test", "testing", "te", "holdout"], "test"),
}
_BESIDE_A_PART = {"mask", "masks", "idx", "index", "indices", "id", "ids", "node", "nodes"}
_BESIDE_A_PART |= {"is", "in", "set", "split", "flag", "nid"}


def drawn(options: ReadOptions) -> str:
    """A note for the user."""
    shares = f"as fold {options.fold} of {options.folds}" if options.folds else "60/20/20"
    return f"the split is drawn, {shares}, by dataset.split_seed"


def settled(origin: str, labels: Labels, split: Split | None, options: ReadOptions) -> Split:
    if split is None and options.folds:
        split = draw_fold(labels.strata, options.split_seed, options.fold, options.folds)
    return labels.settle(origin, split, options.split_seed, options.subject.removesuffix("s"))


def part_named(name: str) -> str | None:
    """The part that a name such as `train_mask`, `idx_val` or `isTest` stands for."""
    rest = [word for word in words(name) if word not in _BESIDE_A_PART]
    return PART_OF.get(rest[0]) if len(rest) == 1 else None


def numbered_parts(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Each split's name for each part. Names such as `train_mask_1` are of split 1."""
    found: dict[str, dict[str, str]] = {}
    for name in names:
        stem = name.rstrip("0123456789")
        if part := part_named(stem):
            found.setdefault(name[len(stem) :] or "0", {})[part] = name
    return {number: parts for number, parts in found.items() if len(parts) > 1 or len(found) == 1}


def part_of_file(path: Path) -> str | None:
    """A table may say what else it holds, as `train_labels.csv` does."""
    if path.suffix == ".npy":
        return part_named(path.stem)
    parts = [PART_OF[word] for word in words(stem_of(path)) if word in PART_OF and len(word) > 2]
    return parts[0] if len(parts) == 1 else None


def choose(origin: str, names: Sequence[str], wish: object, notes: list[str]) -> int:
    """The number of the split that dataset.split names; by default the first, with a note."""
    wish = "0" if wish is None else str(wish)
    numbers = [str(number) for number in range(len(names))]
    if wish not in names and wish not in numbers:
        raise UserError(
            f"{origin} has no split '{wish}'. dataset.split may be random, or one of: "
            f"{some(names, 12)}."
        )
    number = names.index(wish) if wish in names else int(wish)
    if len(names) > 1:
        notes.append(
            f"split {names[number]} of {len(names)} is used; dataset.split picks one of: "
            f"{some(names, 12)}"
        )
    return number


def parts_of_arrays(
    origin: str, arrays: dict[str, np.ndarray], nodes: int, wish: object, notes: list[str]
) -> dict[str, np.ndarray]:
    """Each part's nodes, from an array for each: a list, a mask, or several of either."""
    chosen = one_of_several(origin, arrays, nodes, wish, notes)
    return {part: nodes_in(origin, part, array, nodes) for part, array in chosen.items()}


def one_of_several(
    origin: str, arrays: dict[str, np.ndarray], nodes: int, wish: object, notes: list[str]
) -> dict[str, np.ndarray]:
    several = {part: _alternatives(array, nodes) for part, array in arrays.items()}
    count = max(map(len, several.values()))
    if any(len(each) not in (1, count) for each in several.values()):
        raise UserError(f"{origin}: the parts hold different numbers of splits. Give each as many.")
    number = choose(origin, [str(number) for number in range(count)], wish, notes)
    return {part: each[number % len(each)] for part, each in several.items()}


def _alternatives(array: np.ndarray, nodes: int) -> np.ndarray:
    if array.ndim != 2:
        return array.reshape(1, -1)
    return array.T if len(array) == nodes or array.shape[1] == 1 else array


def is_mask(array: np.ndarray) -> bool:
    if array.dtype.kind not in "iuf":
        return array.dtype == bool
    return array.size > 2 and bool(np.isin(array, (0, 1)).all())


def nodes_in(origin: str, part: str, array: np.ndarray, nodes: int) -> np.ndarray:
    if not is_mask(array):
        return whole_numbers(origin, f"the {part} nodes", array)
    if len(array) != nodes:
        raise UserError(
            f"{origin}: the {part} mask has {len(array):,} entries, but there are {nodes:,} "
            "nodes. Give one for each."
        )
    return np.flatnonzero(array)


def goes_by_time(options: FileOptions) -> bool:
    """Whether the user asks for that, over any split that the files have."""
    return options.split == "time" or (options.val_from, options.test_from) != (None, None)


def complete(origin: str, parts: dict[str, np.ndarray], time: np.ndarray | None = None) -> Split:
    """Where there is no validation part, a fifth of the training ones become it: the latest."""
    for part in ("train", "test"):
        if part not in parts:
            raise UserError(
                f"{origin}: the split has no {part} part. Add one, or say dataset.split=random to "
                "have one drawn."
            )
    if "val" in parts:
        return Split(**parts)
    shuffled = np.random.default_rng(0).permutation(parts["train"])
    if time is not None:
        shuffled = shuffled[np.argsort(-time[shuffled], kind="stable")]
    val, train = np.split(shuffled, [-(-len(shuffled) // 5)])
    return Split(train, val, parts["test"])


def splits_in(path: Path) -> list[dict[str, np.ndarray]]:
    """Of an .npz or .json file, which may be a list of folds."""
    content = Npz(path) if path.suffix == ".npz" else read_json(path)
    with reading(path, "lists named train, val and test"):
        found = [_parts_in(each) for each in (content if isinstance(content, list) else [content])]
        if not found or not all(found):
            raise ValueError("it has none")
        return found


def _parts_in(content: Mapping[str, object]) -> dict[str, np.ndarray]:
    """A fold may have its training and validation parts one level down."""
    parts = {}
    for name, value in content.items():
        inner = value[0] if isinstance(value, list) and value else value
        if part := part_named(name):
            parts[part] = np.asarray(value)
        elif isinstance(inner, dict):
            parts = _parts_in(inner) | parts
    return parts
