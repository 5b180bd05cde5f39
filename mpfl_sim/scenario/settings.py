"""From the players' keys to their settings in one trial, in the engine's units."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import inf
from typing import Any

import numpy as np

from mpfl_sim.base.streams import MOST_OWN_STREAMS, stream
from mpfl_sim.network.census import Column
from mpfl_sim.network.layout import Playback, Setting
from mpfl_sim.scenario.distributions import Distribution
from mpfl_sim.spec import MAX_LOSS

# For each key: the factor to the engine's unit, and the range that a random draw is kept in.
ENGINE_UNITS = {
    "step_time": (1, 0, inf),
    "overhead": (1, 0, inf),
    "latency": (1, 0, inf),
    "uplink": (1 / 8, 1e-3, inf),
    "downlink": (1 / 8, 1e-3, inf),
    "action_size": (1, 1, inf),
    "loss": (1, 0, MAX_LOSS),
}

_constant = lru_cache(maxsize=64)(Setting)  # players that are alike share one


@lru_cache(maxsize=64)
def median(distribution: Distribution) -> float:
    return distribution.typical()


class Key:
    """Each player's value of one key: a number, a distribution or a trace. What no trial changes is found once."""

    def __init__(self, name: str, given: Sequence[Any], scale: float) -> None:
        self._name, self._given, self._scale = name, given, scale
        self._typical, self._traced = np.zeros(len(given)), list[int]()
        self._drawn: dict[int, tuple[Distribution, list[int]]] = {}  # with the players that share each
        for player, value in enumerate(given):
            if isinstance(value, int | float):
                self._typical[player] = value
            elif isinstance(value, Distribution):
                self._drawn.setdefault(id(value), (value, []))[1].append(player)
            else:
                self._traced.append(player)
        self._typical *= ENGINE_UNITS[name][0] * scale
        self._traces = {id(given[player]): given[player] for player in self._traced}
        self._traces = {key: spec.reading(name).trace.scaled(scale) for key, spec in self._traces.items()}
        self._typical[self._traced] = [self._traces[id(given[player])].mean for player in self._traced]
        self.varies = bool(self._drawn) or any(given[player].offset == "random" for player in self._traced)

    def in_engine_units(self, draws: np.ndarray) -> np.ndarray:
        factor, low, high = ENGINE_UNITS[self._name]
        return (draws * (factor * self._scale)).clip(low, high)

    def settings(self, seed: int, trial: int) -> Column[Setting]:
        def own_stream(player: int) -> np.random.Generator:
            return stream(seed, trial, player, self._name)

        def draws(distribution: Distribution, player: int) -> Iterator[float]:
            for batch in distribution.batches(own_stream(player)):
                yield from self.in_engine_units(batch).tolist()

        def setting(player: int) -> Setting:
            given, value = self._given[player], values.item(player)
            if trace := self._traces.get(id(given)):
                start = own_stream(player).uniform(0, trace.period_s) if given.offset == "random" else given.offset
                return Setting(value, trace=Playback(trace, float(start)))
            if id(given) in self._drawn:
                return Setting(value, draws(given, player) if given.per == "use" else None)
            return _constant(value)

        values = self._typical.copy()
        for distribution, players in self._drawn.values():
            values[players] = self.in_engine_units(self._values(distribution, players, own_stream))
        return Column(values, self._traced, any(own.per == "use" for own, _ in self._drawn.values()), setting)

    def _values(
        self, distribution: Distribution, players: list[int], own_stream: Callable[[int], np.random.Generator]
    ) -> np.ndarray:
        """Many players share one stream. Each takes the draw at its own number, so an exception moves no other."""
        if distribution.per == "use":
            return np.array([median(distribution)])
        if len(players) <= MOST_OWN_STREAMS:
            return np.concatenate([_sample(distribution, own_stream(player), 1) for player in players])
        return _sample(distribution, own_stream(len(self._given)), len(self._given))[players]


def _sample(distribution: Distribution, rng: np.random.Generator, size: int) -> np.ndarray:
    """A distribution may reject some of its draws."""
    values = distribution.sample(rng, size)
    while len(values) < size:
        values = np.append(values, distribution.sample(rng, size - len(values)))
    return values
