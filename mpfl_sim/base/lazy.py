"""Containers that make an item when it is first asked for, so that a player who never works costs next to nothing."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class Lazy(dict[int, T]):
    """It holds only those that have been made."""

    def __init__(self, make: Callable[[int], T]) -> None:
        self._make = make

    def __missing__(self, key: int) -> T:
        self[key] = item = self._make(key)
        return item


class LazyList(Sequence[T]):
    """To go through it makes them all."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._places, self.made = range(length), Lazy(make)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[T]:
        return map(self.made.__getitem__, self._places)

    def __getitem__(self, place: Any) -> Any:
        own = self._places[place]
        return [self.made[each] for each in own] if type(own) is range else self.made[own]
