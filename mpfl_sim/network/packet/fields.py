"""State is declared once, by what each field means. Both a record's layout and its snapshot follow from that."""

from collections.abc import Callable, Iterable
from functools import cache
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

Record = Any  # one row of a table, which compiled code reads and writes by attribute

# Every time is a whole number of ticks, about 0.2 ns each. Sums of them are exact, so a round that starts in
# the same state as an earlier one takes the same course, ties included.
TICK_S = 2.0**-32


def always(record: Record) -> bool:
    return True


def never(record: Record) -> bool:
    """For what is fixed, follows from other fields, or is always written before it is read."""
    return False


class Fields(NamedTuple):
    """Names, with spaces between. A snapshot has them `when` that holds of the sender, receiver or segment.

    What will be overwritten before it is next read must be left out. It would only grow older, and no state would
    ever come again.
    """

    when: Callable[[Record], bool] = always
    floats: str = ""
    spans: str = ""  # seconds
    instants: str = ""  # a snapshot counts them from now
    counts: str = ""
    marks: str = ""  # it counts them from the flow's first unacknowledged segment
    goals: str = ""  # marks that are all alike once that segment is past them
    orders: str = ""  # it counts them from the flow's latest transmission
    rows: str = ""  # places in a table, which say nothing of the state
    flags: str = ""


_KINDS = {"floats spans instants": "f8", "counts marks goals orders rows": "i8", "flags": "?"}


def record(*groups: Fields, **nested: np.dtype) -> np.dtype:
    columns = [
        (name, kind)
        for meanings, kind in _KINDS.items()
        for group in groups
        for meaning in meanings.split()
        for name in getattr(group, meaning).split()
    ]
    return np.dtype([*columns, *((name, kind) for name, kind in nested.items() if kind.names)], align=True)


def ticks(*seconds: float) -> list[float]:
    return [round(value / TICK_S) if isfinite(value) else value for value in seconds]


@cache
def _names(group: Fields) -> list[list[str]]:
    plain = f"{group.floats} {group.counts} {group.flags}"
    return [names.split() for names in (plain, group.marks, group.goals, group.orders, group.spans, group.instants)]


def describe(groups: Iterable[Fields], row: Record, sender: Record, now: float, part: str = "") -> list[float]:
    """The fields of a row, or of that nested part of it, relative to now and to its flow's sender."""
    snd_una, transmissions, values = int(sender["snd_una"]), int(sender["transmissions"]), list[float]()
    for group in groups:
        values.append(shown := group.when(row))
        if shown:
            own, (plain, marks, goals, orders, spans, instants) = row[part] if part else row, _names(group)
            values += [own[name] for name in plain]
            values += [own[name] - snd_una for name in marks]
            values += [max(own[name] - snd_una, -1) for name in goals]
            values += [own[name] - transmissions for name in orders]
            values += ticks(*[own[name] for name in spans], *[own[name] - now for name in instants])
    return values
