"""The one way in which functions are compiled. Importing this loads numba, so import it late."""

import logging
import multiprocessing
import os
import pickle
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from inspect import ismodule
from numbers import Number
from pathlib import Path
from time import time
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps
from numba.extending import is_jitted, overload

# Sums may be reordered, which lets them vectorise. Infinities and NaN keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_COMPILING_S = 120  # after which a process's number may be another's


class _CheckedFiles(IndexDataCacheFile):
    """A file that is damaged counts as missing, and is written anew.

    Each entry has a checksum, since damaged machine code would crash. It also says what it was compiled from: numba
    writes the index first, so after a failed write the index can point to the code of an older source.
    """

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):  # a damaged pickle can raise anything
            return dict(super()._load_index())
        return {}

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            checksum, entry = super().load(key)
            if checksum == zlib.crc32(entry):
                origin, code = pickle.loads(entry)
                return code if origin == (self._version, self._source_stamp, key) else None
        return None

    def save(self, key: Any, data: Any) -> None:
        entry = dumps(((self._version, self._source_stamp, key), data))
        super().save(key, (zlib.crc32(entry), entry))


class _Cache(FunctionCache):
    """numba's own raises whatever reading or writing raises. But a cache only saves time, so it must not end a run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (loaded := super().load_overload(sig, target_context)) is None:
            _announce()
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, ValueError):  # a full disk, a limit on a file's size, or a damaged name in the index
            super().save_overload(sig, data)


@cache
def _announce() -> None:
    """Once for a command. Its workers compile too, so whoever speaks leaves the command's number beside the cache."""
    parent = multiprocessing.parent_process()
    command = str(parent.pid if parent else os.getpid())
    with suppress(OSError, RuntimeError, ValueError):
        marker = Path(FunctionCache(_cached).cache_path, "compiling")
        said = marker.exists() and marker.read_text() == command and time() - marker.stat().st_mtime < _COMPILING_S
        marker.write_text(command)
        if said:
            return
    logging.getLogger("mpfl_sim").warning("Compiling what this run needs, once. It can take up to a minute.")


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no cache folder is writable
        dispatcher._cache = _Cache(function)  # as `cache=True` does, with numba's class
    return dispatcher


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return _cached(function, _OPTIONS)


# A program of many small functions allocates nothing, so it does without reference counts, which would take most
# of its time. Its arithmetic is left as written.
_PROGRAM = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_PART = {"no_cpython_wrapper": True, "forceinline": True, **_PROGRAM}
_CHOICES: dict[Any, Mapping[str, Any]] = {}


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only a `whole`, or another part of it, calls."""
    return numba.njit(**_PART)(function)


def by_record(parts: Mapping[str, Any]) -> Callable[..., Any]:
    """Of these parts, the one whose key is a field of its first argument. The others are not even compiled."""

    def chosen(*arguments: Any) -> Any:
        raise TypeError("Only compiled code can call this.")

    def choose(*arguments: Any) -> Any:
        return next(parts[name].py_func for name in arguments[0].fields if name in parts)

    _CHOICES[chosen] = parts
    overload(chosen, jit_options=_PART, strict=False)(choose)
    return chosen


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
            elif callable(value):
                for called in _CHOICES[value].values() if value in _CHOICES else [value]:
                    if is_jitted(called) and called not in seen:
                        seen.add(called)
                        found.append(_contents(called.py_func, seen))
    return "".join(found)


def bound(function: Any, *examples: Any) -> Callable[..., Any]:
    """The function for arguments of exactly these types. Its calls skip the type check, which can be most of one."""
    return function.compile(tuple(map(numba.typeof, examples))) if hasattr(function, "compile") else function
