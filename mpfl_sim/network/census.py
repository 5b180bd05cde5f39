"""A fleet's settings as columns, so that a trial need make only those of the players who work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from mpfl_sim.base.lazy import LazyList

T = TypeVar("T")


class Column(LazyList[T]):
    """One key's setting for each player. `values` are the typical ones, and `traced` the players with a trace."""

    def __init__(self, values: np.ndarray, traced: Sequence[int], drawn: bool, make: Callable[[int], T]) -> None:
        super().__init__(len(values), make)
        self.values, self.traced = values, traced
        self.drawn = drawn  # whether any is drawn for each use


class Census(NamedTuple):
    """What must be known of all the access links at once."""

    rates: list[float]
    traced: list[int]  # the links
    lossy: bool
    drawn: bool  # whether any rate is drawn for each use
    sites: Sequence[str]


class Counted(LazyList[T]):
    """Nodes whose census is known without making them."""

    def __init__(self, length: int, make: Callable[[int], T], census: Census) -> None:
        super().__init__(length, make)
        self.census = census
