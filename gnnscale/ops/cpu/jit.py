"""Decorators that turn annotated Python functions into Numba code.

A kernel's signature is read from its annotations, so each is compiled exactly once, at
import, and cached on disk. No compilation can then land inside a timed or metered step.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_type_hints

import numba
import numpy as np

from gnnscale.ops.arrays import NUMPY_VIEWS
from gnnscale.ops.cpu.compiled import kernel_folder
from gnnscale.runtime.console import console

Function = TypeVar("Function", bound=Callable[..., Any])

_SCALARS = {int: numba.int64, float: numba.float32, bool: numba.boolean}
# Sums may be reordered, but NaN and infinity must still propagate.
_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy"}
_FOLDER = kernel_folder()

freshly_compiled: list[str] = []  # the kernels that were not found on disk

if not _FOLDER.exists():
    console.print("Compiling the CPU kernels (once, about half a minute)")


def helper(function: Function) -> Function:
    """Compile a function that kernels call. It cannot allocate, so it counts no references."""
    return cast(Function, numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a helper that is small and hot enough to belong inside its caller's loop."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


@inlined
def signed(index: int) -> int:
    """`prange` counts in unsigned numbers, which would turn sums with signed ones into floats."""
    return int(np.intp(index))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls with tensors. It is parallel if it uses `prange`."""
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(hints[name]) for name in inspect.signature(function).parameters)
    # A kernel's loops are stages, each of which must end before the next begins.
    parallel: Any = "prange" in function.__code__.co_names and {"fusion": False}
    usual_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_FOLDER)  # read as the function is wrapped, and only for ours
    compiled = numba.njit(parallel=parallel, nogil=True, cache=True, **_OPTIONS)(function)
    numba.config.CACHE_DIR = usual_folder
    compiled.compile(signature)
    compiled.disable_compile()
    if compiled.stats.cache_misses:
        freshly_compiled.append(function.__name__)

    converters = [_converter(hints[name]) for name in inspect.signature(function).parameters]

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(*map(operator.call, converters, arguments))

    return cast(Function, call)


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        return numba.types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)
    element, rank, *read_only = hint.__metadata__
    return numba.types.Array(getattr(numba, element), rank, "C", readonly=bool(read_only))


def _converter(hint: Any) -> Callable[[Any], Any]:
    """A small step passes two thousand arrays, so each one's kind is looked up only here."""
    if hint in _SCALARS:
        return operator.pos if hint is not bool else bool
    if not hasattr(hint, "_fields"):
        return _array
    fields = [*map(_converter, get_type_hints(hint, include_extras=True).values())]
    return lambda value: tuple.__new__(hint, map(operator.call, fields, value))


def _array(value: Any) -> Any:
    if (view := NUMPY_VIEWS.get(id(value))) is not None:
        return view
    if type(value) is np.ndarray:
        return value
    return (value.detach() if value.requires_grad else value).numpy()
