"""Types for a component's options.

A config key is a parameter of a class's constructor, and its annotation says what it may hold:

    def __init__(self, data, depth, walk_length: Annotated[int, whole(1, 1024)] = 2): ...

Plain types, `Literal`, unions, lists and dicts are understood. Anything else accepts any value.
"""

import math
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from gnnscale.errors import UserError

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Rule:
    """What a value must be, in words and as a test."""

    expected: str
    accepts: Callable[[Any], bool]


@dataclass(frozen=True)
class Auto:
    """Lets a key be `auto`. `settle` gets the data and the options, with earlier ones settled."""

    settle: Callable[[Any, Options], Any]


def whole(least: int, most: int = 2**31 - 2) -> Rule:
    return Rule(
        f"a whole number from {least:,} to {most:,}",
        lambda value: type(value) is int and least <= value <= most,
    )


def number(expected: str, accepts: Callable[[float], bool]) -> Rule:
    return Rule(
        expected,
        lambda value: type(value) in (int, float) and math.isfinite(value) and accepts(value),
    )


Count = Annotated[int, whole(1)]
Seed = Annotated[int, whole(0)]
Positive = Annotated[float, number("a number above 0", lambda value: value > 0)]
NotNegative = Annotated[float, number("a number, 0 or more", lambda value: value >= 0)]
Rate = Annotated[
    float, number("a number from 0 up to, but not including, 1", lambda value: 0 <= value < 1)
]
Share = Annotated[float, number("a number from 0 to 1", lambda value: 0 <= value <= 1)]
# A name that is all digits reaches us as a number.
Name = Annotated[str, Rule("a name", lambda value: type(value) in (str, int) and value != "")]

_ANYTHING = Rule("anything", lambda value: True)
_PLAIN = {
    bool: Rule("true or false", lambda value: type(value) is bool),
    int: Rule("a whole number", lambda value: type(value) is int),
    float: number("a number", lambda value: True),
    str: Rule("text", lambda value: type(value) is str),
    types.NoneType: Rule("null", lambda value: value is None),
}
_AUTO = Rule("auto", lambda value: value == "auto")


def check(key: str, value: Any, annotation: Any) -> None:
    rule = _rule(annotation)
    if auto_of(annotation):
        rule = _either([rule, _AUTO])
    if not rule.accepts(value):
        raise UserError(f"{key} is {value!r}, but must be {rule.expected}.")


def auto_of(annotation: Any) -> Auto | None:
    return _metadata(annotation, Auto)


def _metadata(annotation: Any, kind: type) -> Any:
    given = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return next((item for item in reversed(given) if isinstance(item, kind)), None)


def _rule(annotation: Any) -> Rule:
    origin = get_origin(annotation)
    parts = get_args(annotation)
    if origin is Annotated:
        return _metadata(annotation, Rule) or _rule(parts[0])
    if origin is Literal:
        return Rule(f"one of {', '.join(map(str, parts))}", lambda value: value in parts)
    if origin in (Union, types.UnionType):
        return _either(map(_rule, parts))
    if origin is list and parts:
        item = _rule(parts[0])
        return Rule(
            f"a list such as [a,b], each {item.expected}",
            lambda value: type(value) is list and all(map(item.accepts, value)),
        )
    if origin is dict and parts:
        item = _rule(parts[1])
        return Rule(
            f"a map such as {{name: a}}, each {item.expected}",
            lambda value: type(value) is dict and all(map(item.accepts, value.values())),
        )
    return _PLAIN.get(annotation, _ANYTHING) if isinstance(annotation, type) else _ANYTHING


def _either(alternatives: Iterable[Rule]) -> Rule:
    rules = list(alternatives)
    return Rule(
        ", or ".join(rule.expected for rule in rules),
        lambda value: any(rule.accepts(value) for rule in rules),
    )
