"""The one way in which functions are compiled. Importing this loads numba, so import it late."""

import zlib
from collections.abc import Callable
from inspect import ismodule
from numbers import Number
from typing import Any

import numba
from numba.extending import is_jitted

# Sums may be reordered, which lets them vectorise. Infinities and NaN keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return _cached(function, _OPTIONS)


# A program of many small functions allocates nothing, so it does without reference counts, which would take most
# of its time. Its arithmetic is left as written.
_PROGRAM = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only a `whole`, or another part of it, calls."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_PROGRAM)(function)


def whole(function: Callable[..., Any]) -> Callable[..., Any]:
    """The entry to such a program. numba's cache watches one file, so its name is made to stand for the others."""
    digest = zlib.crc32(_contents(function, set()).encode())
    function.__qualname__ += f"_{digest:08x}"
    return _cached(function, _PROGRAM)


def _contents(function: Callable[..., Any], seen: set[Any]) -> str:
    """The function's code, with the constants and parts that it names."""
    code, known = function.__code__, function.__globals__
    found = [repr((code.co_code, code.co_consts, code.co_names))]
    for scope in [known, *(vars(known[name]) for name in code.co_names if ismodule(known.get(name)))]:
        for value in (scope.get(name) for name in code.co_names):
            if isinstance(value, Number):
                found.append(repr(value))
            elif value is not None and is_jitted(value) and value not in seen:
                seen.add(value)
                found.append(_contents(value.py_func, seen))
    return "".join(found)


def bound(function: Any, *examples: Any) -> Callable[..., Any]:
    """The function for arguments of exactly these types. Its calls skip the type check, which can be most of one."""
    return function.compile(tuple(map(numba.typeof, examples))) if hasattr(function, "compile") else function
