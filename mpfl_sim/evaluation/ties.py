"""The one rule for a tie: two figures tie if their ratio could be 1, given round-off and what is unknown of them."""

from collections.abc import Callable, Iterable
from functools import cmp_to_key
from typing import NamedTuple, TypeVar

ROUND_OFF = 1e-9
T = TypeVar("T")


def tied(one: float, other: float, slack: float = 1.0) -> bool:
    """`slack` is the factor by which their ratio may be off."""
    return max(one, other) <= min(one, other) * slack * (1 + ROUND_OFF)


class Ratio(NamedTuple):
    value: float | None = None
    interval: tuple[float, float] | None = None  # at 95%

    @property
    def is_tie(self) -> bool:
        if self.value is None:
            return False
        low, high = self.interval or (self.value, self.value)
        return tied(1, min(max(low, 1), high))

    def columns(self, name: str) -> dict[str, float | None]:
        low, high = self.interval or (None, None)
        return {name: self.value, f"{name}_ci_low": low, f"{name}_ci_high": high}


def in_order(items: Iterable[T], figure: Callable[[T], float]) -> list[T]:
    """Least first. Those that differ by round-off alone keep their order."""

    def compare(one: T, other: T) -> int:
        a, b = figure(one), figure(other)
        return 0 if tied(a, b) else -1 if a < b else 1

    return sorted(items, key=cmp_to_key(compare))
