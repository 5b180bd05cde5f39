"""State is declared once, by what each field means. Both a record's layout and its snapshot follow from that."""

from collections.abc import Callable, Iterable, Iterator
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
    return np.round(np.array(seconds) / TICK_S).tolist()


def describe(groups: Iterable[Fields], row: Record, sender: Record, now: float, part: str = "") -> Iterator[float]:
    """The fields of a row, or of that nested part of it, relative to now and to its flow's sender."""
    snd_una = sender["snd_una"]
    for group in groups:
        yield (shown := group.when(row))
        if shown:
            own = row[part] if part else row
            yield from (own[name] for name in f"{group.floats} {group.counts} {group.flags}".split())
            yield from (own[name] - snd_una for name in group.marks.split())
            yield from (max(own[name] - snd_una, -1) for name in group.goals.split())
            yield from (own[name] - sender["transmissions"] for name in group.orders.split())
            instants = (own[name] - now for name in group.instants.split())
            yield from ticks(*(own[name] for name in group.spans.split()), *instants)
