"""The key that is solved for: its range, and how its values are written."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from mpfl_sim.base.errors import InputError, at_key, quoted
from mpfl_sim.base.units import BitRate, Bytes, Quantity, Seconds
from mpfl_sim.evaluation.threshold import Span
from mpfl_sim.spec import read_share

KINDS: dict[str, type[Quantity]] = {"s": Seconds, "B": Bytes, "bit/s": BitRate}


def _read_end(end: Any) -> tuple[float, str | None]:
    if isinstance(end, Real) and not isinstance(end, bool | Quantity):
        return float(end), None
    if (share := read_share(end, math.inf)) is not None:
        return share, None
    for unit, kind in KINDS.items():
        with suppress(InputError):
            return float(kind.parse(end)), unit
    raise InputError(f"{quoted(end)} is not a number, a time, a size or a rate. For other values, use sweep.")


def describe_value(value: float, unit: str | None) -> str:
    return str(KINDS[unit](value)) if unit else f"{value:.12g}"


@dataclass(frozen=True)
class Unknown:
    span: Span
    unit: str | None

    @classmethod
    def read(cls, between: Sequence[Any], check: Callable[[Any], object]) -> "Unknown":
        """`check` refuses a value that the key does not take."""
        with at_key("between"):
            if isinstance(between, str) or not isinstance(between, Sequence) or len(between) != 2:
                raise InputError('give the two ends of the range, as in "1 Mbit/s" and "1 Gbit/s".')
        for end in between:
            check(end)
        with at_key("between"):
            (low, low_unit), (high, unit) = sorted(map(_read_end, between), key=lambda end: end[0])
            if not 0 <= low < high < math.inf or (low and low_unit != unit):
                raise InputError("the ends must be two different, finite values of one kind, and not negative.")
        whole = False
        if unit is None and low.is_integer() and high.is_integer():
            try:
                check(low + 0.5)
            except InputError:
                whole = True
        return cls(Span(low, high, whole), unit)

    def setting(self, value: float) -> Any:
        """As a scenario takes it."""
        return describe_value(value, self.unit) if self.unit else int(value) if self.span.whole else value

    def text(self, value: float) -> str:
        return describe_value(value, self.unit)
