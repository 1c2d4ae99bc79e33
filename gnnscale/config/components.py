"""A config group as the class that it names. The constructor's parameters are the group's keys."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, get_args, get_origin

from gnnscale.core.options import Auto, Options, auto_of, check
from gnnscale.errors import UserError

Parameters = dict[str, inspect.Parameter]


@dataclass(frozen=True)
class Component:
    """A class, and checked options to build it with."""

    group: str
    kind: Any
    options: Options
    parameters: Parameters = field(repr=False)

    @classmethod
    def checked(
        cls,
        group: str,
        kind: type,
        options: Options,
        supplied: int = 0,
        delegate: Callable[[Options], tuple[type | None, int]] | None = None,
    ) -> "Component":
        """The first `supplied` parameters are not keys: the run gives them.

        A class that takes `**options` hands them to its base class, and in the end to `delegate`.
        """
        parameters, is_open = _parameters(kind, supplied)
        options = {key: _value(group, key, value, parameters) for key, value in options.items()}
        last = kind
        if is_open and delegate:
            other, supplied_to_other = delegate(options)
            if other is not None:
                last = other
                others, is_open = _parameters(other, supplied_to_other)
                for key in options.keys() - parameters.keys():
                    options[key] = _value(group, key, options[key], others)
                parameters |= {key: each for key, each in others.items() if key not in parameters}
        if not is_open:  # a key that is null asks for nothing, of any class
            options = {k: v for k, v in options.items() if v is not None or k in parameters}
        if not is_open and (unknown := options.keys() - parameters.keys()):
            raise UserError(f"{group}.{min(unknown)} means nothing to {last.__name__}. Remove it.")
        for key, parameter in _own_parameters(kind, supplied).items():
            is_required = parameter.default is parameter.empty and not _takes_any(parameter)
            if is_required and key not in options:
                raise UserError(f"{kind.__name__} needs {group}.{key}. Add +{group}.{key}=VALUE.")
        return cls(group, kind, options, parameters)

    @property
    def with_defaults(self) -> Options:
        defaults = {
            key: parameter.default
            for key, parameter in self.parameters.items()
            if parameter.default is not parameter.empty
        }
        return {**defaults, **self.options}

    def settled(self, data: Any, earlier: Options) -> "Component":
        """With each `auto` replaced: by what an `earlier` part of the run made it, or by rule."""
        options = dict(self.options)
        for key, parameter in self.parameters.items():
            auto = _auto(self.kind, parameter)
            if auto and options.get(key) == "auto":
                known = {**self.with_defaults, **options}
                options[key] = earlier[key] if key in earlier else auto.settle(data, known)
        return replace(self, options=options)

    def __call__(self, *supplied: Any, **more: Any) -> Any:
        return self.kind(*supplied, **self.options, **more)


def find(key: str, name: object) -> Any:
    try:
        return pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key}={name} cannot be imported: {error}. Name a class as module.Class, where the "
            "module is installed or in the current folder."
        ) from error


def find_subclass(key: str, name: object, base: type) -> type:
    """Only a subclass is ever called, so a config cannot name any function it likes."""
    kind = find(key, name)
    if not is_subclass(kind, base):
        raise UserError(f"{key}={name} must be a subclass of {base.__module__}.{base.__name__}.")
    return kind


def is_subclass(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base)


def _value(group: str, key: str, value: Any, parameters: Parameters) -> Any:
    """The value once it is checked; for a parameter that takes a class, the class."""
    parameter = parameters.get(key)
    if parameter is None or (value is None and parameter.default is None):
        return value
    if get_origin(parameter.annotation) is type:
        return find_subclass(f"{group}.{key}", value, get_args(parameter.annotation)[0])
    check(f"{group}.{key}", value, parameter.annotation)
    return value


def _constructors(kind: type) -> Iterator[type]:
    return (each for each in kind.__mro__[:-1] if "__init__" in vars(each))


def _own_parameters(kind: type, supplied: int = 0) -> Parameters:
    constructor = next(_constructors(kind), None)
    if constructor is None:
        return {}
    try:
        signature = inspect.signature(vars(constructor)["__init__"], eval_str=True)
    except NameError:  # an annotation that is imported only for a type checker
        signature = inspect.signature(vars(constructor)["__init__"])
    _, *listed = (
        each for each in signature.parameters.values() if each.kind != each.VAR_POSITIONAL
    )
    positional = [each.name for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return {each.name: each for each in listed if each.name not in positional[:supplied]}


def _parameters(kind: type, supplied: int) -> tuple[Parameters, bool]:
    """The keys that a class names, with those it hands to a base; and whether it takes any."""
    parameters: Parameters = {}
    for constructor in _constructors(kind):
        own = _own_parameters(constructor, supplied)
        parameters |= {key: each for key, each in own.items() if key not in parameters}
        if not any(map(_takes_any, own.values())):
            break
    named = {key: each for key, each in parameters.items() if not _takes_any(each)}
    return named, len(named) < len(parameters)


def _takes_any(parameter: inspect.Parameter) -> bool:
    return parameter.kind is parameter.VAR_KEYWORD


def _auto(kind: type, parameter: inspect.Parameter) -> Auto | None:
    """A subclass that names a key again without a type keeps its base class's rule."""
    inherited = (_own_parameters(each).get(parameter.name) for each in _constructors(kind))
    annotations = (each.annotation for each in (parameter, *inherited) if each is not None)
    return next(filter(None, map(auto_of, annotations)), None)
