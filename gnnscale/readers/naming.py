"""The user's name for each column of features that a reader made."""

from gnnscale.readers.scaling import Scaling
from gnnscale.readers.spec import Encoding, Spec
from gnnscale.readers.tables.features import Encoder


def node_columns(spec: Spec, kind: str, width: int) -> list[str]:
    """An array's are numbered from 0."""
    names = of_encodings((spec.columns or {}).get(kind, [])) or _of_codes(spec.codes.get(kind), "x")
    return [*names, *(f"x[{number}]" for number in range(width - len(names)))]


def edge_columns(spec: Spec) -> list[str]:
    titles = dict.fromkeys([*spec.ends, *spec.edge_columns])
    names = []
    for title in sorted(titles, key=lambda title: title.split("__")):
        names += of_encodings(spec.edge_columns.get(title, []))
        if title == spec.rows_of:
            names += [f"earlier {name}" for name in of_encodings(spec.past_labels)]
    coded = (each for title, each in spec.codes.items() if title != "node")
    return names or [name for each in coded for name in _of_codes(each, "edge_attr")]


def of_encodings(encodings: list[Encoding]) -> list[str]:
    return [each["name"] for each in encodings for _ in range(Encoder.restored(each).width)]


def _of_codes(encoding: Encoding | None, array: str) -> list[str]:
    """As `Coded` lays them out: the flags of the codes, and then the numbers."""
    if encoding is None:
        return []
    columns = [(f"{array}[{number}]", codes) for number, codes in enumerate(encoding["codes"])]
    names = [name for name, codes in columns for _ in codes]
    names += [name for name, codes in columns if not codes]
    is_marked = encoding["scaling"] and Scaling(**encoding["scaling"]).marks_missing
    return [*names, f"{array} is missing"] if is_marked else names
