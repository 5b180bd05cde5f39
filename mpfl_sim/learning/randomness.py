"""Whether a user's method is random. It is watched at work: does a generator move, or do two calls differ?"""

import pickle
import random
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from mpfl_sim.base.user_code import users_own

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
# The updates that are made twice: 0, 3, 15, 63, …, so that a long run pays next to nothing.
REPEATED = frozenset(4**power - 1 for power in range(20))  # the updates that are made twice: 0, 3, 15, 63, …


class TurnsRandom(Exception):
    """A method that was taken for deterministic has drawn. The run must start again, with `method.as_random()`."""


def differ(one: np.ndarray, other: np.ndarray) -> bool:
    """By more than a change in the order of a sum would explain."""
    return one.tobytes() != other.tobytes() and not np.allclose(one, other, rtol=1e-10, atol=0, equal_nan=True)


def generators(values: Iterable[Any]) -> list[Any]:
    """Those among the values, also as the owner of a bound method such as `rng.normal`."""
    owners = (value.__self__ if type(value) in (MethodType, BuiltinMethodType) else value for value in values)
    return [owner for owner in owners if issubclass(type(owner), _GENERATORS)]


@lru_cache(maxsize=4)
def _users_modules(*cache_key: Any) -> list[dict[str, Any]]:
    """Their globals. A search makes many runs, and need not go through thousands of modules for each."""
    modules = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    return [scope for scope in modules if users_own(scope.get("__file__") or "<frozen>")]


class Watch:
    """The global generators, and those that the method, its classes, its closure or any of the user's modules hold."""

    def __init__(self, method: Any) -> None:
        scopes = [vars(method), getattr(method.update, "__globals__", {}), *map(vars, type(method).__mro__)]
        scopes += _users_modules(id(type(method)), len(sys.modules))
        held = [value for scope in scopes for value in list(scope.values())]
        for cell in getattr(method.update, "__closure__", None) or ():
            with suppress(ValueError):  # not yet assigned
                held.append(cell.cell_contents)
        self._generators = generators([np.random.normal, random.random, *held])
        self._first = self._states()

    def _states(self) -> list[Any]:
        states = [_state(generator) for generator in self._generators]
        if torch := sys.modules.get("torch"):
            states.append(torch.get_rng_state().numpy().tobytes())
        return states

    def moved(self) -> bool:
        return self._states()[: len(self._first)] != self._first


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return None if isinstance(generator, random.SystemRandom) else generator.getstate()
