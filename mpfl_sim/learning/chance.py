"""Whether a user's method draws random numbers. The trials are fixed before any update runs, so its code is read."""

import random
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from mpfl_sim.base.user_code import users_own

_TELLING = re.compile(r"(^|_)(rand|rng|rvs$)", re.IGNORECASE)  # as in default_rng, torch.randn and norm.rvs
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _named_by(function: FunctionType, names: set[str]) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            yield cell.cell_contents
    for value in map(function.__globals__.get, names):
        yield from map(vars(value).get, names) if isinstance(value, ModuleType) else [value]


def _package(value: type | FunctionType) -> str:
    return str(value.__module__).partition(".")[0]


@cache
def may_draw(method: type) -> bool:
    """Whether it, or the user's code that it names, names a generator. A false alarm costs only time."""
    waiting: list[Any] = [method]
    seen: dict[int, Any] = {}
    packages = {_package(kind) for kind in method.__mro__} - {"mpfl_sim", "pydantic"}  # it may be installed
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, _GENERATORS) or isinstance(getattr(value, "__self__", None), _GENERATORS):
            return True
        if isinstance(value, staticmethod | classmethod | property):
            waiting.append(value.fget if isinstance(value, property) else value.__func__)
        elif isinstance(value, FunctionType) and (_package(value) in packages or users_own(value.__code__.co_filename)):
            names = set(_names(value.__code__))
            if any(map(_TELLING.search, names)):
                return True
            waiting += _named_by(value, names)
        elif isinstance(value, type):
            waiting += [part for kind in value.__mro__ for part in vars(kind).values()]
    return False
