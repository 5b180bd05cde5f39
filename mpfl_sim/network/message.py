"""A message, the channel that it is sent on, and the route that it takes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

from mpfl_sim.network.clock import TIE, Due


@dataclass(slots=True, eq=False)
class Route:
    """A channel's way, until the network changes."""

    number: int  # on the timeline
    latency: float  # of the core
    links: tuple[int, ...]
    skew: float = 0.0  # how much longer the way back takes
    plan: Any = None  # the transport's own


@dataclass(slots=True, eq=False)
class Channel:
    """One direction between two nodes."""

    source: int
    target: int
    deliver: Callable[["Message"], None]
    # The latency of both access links is this, plus a draw from each of those, unless an event changes it.
    latency: float
    jitter: tuple[Iterator[float], ...]
    route: Route | None = None
    connection: Any = None  # the transport's own
    precedent: "Message | None" = None  # one that has arrived, and that every later one takes as long as


class Flow(Due):
    """What a solver sees: `size` bytes left to go through `links`, never faster than `limit` bytes a second."""

    __slots__ = ("handle", "limit", "links", "size")

    def __init__(self, size: float, links: tuple[int, ...], limit: float) -> None:
        self.size, self.links, self.limit = size, links, limit
        self.handle: Any = None  # the solver's own


class Message(Flow):
    """`bytes` is its payload, and `wire` what that comes to with headers and resends."""

    __slots__ = ("abandoned", "arrived_at", "bytes", "channel", "content", "latency", "route", "sent_at", "wire")

    def __init__(self, channel: Channel, size: float, content: Any, now: float) -> None:
        self.channel, self.content, self.sent_at = channel, content, now
        self.bytes = self.wire = self.size = size
        self.latency, self.limit, self.handle = 0.0, inf, None
        self.arrived_at, self.abandoned = inf, False
        self.route: Route


def last_of(arrivals: list[Message], measures: Iterable[Callable[[Message], float]]) -> Message:
    """Of those that arrived last and together, the largest by each measure in turn. Round-off never decides."""
    tied_from = arrivals[-1].arrived_at * (1 - TIE)
    tied = [message for message in arrivals if message.arrived_at >= tied_from]
    for measure in measures:
        if len(tied) == 1:
            break
        least = max(map(measure, tied)) * (1 - TIE)
        tied = [message for message in tied if measure(message) >= least]
    return tied[-1]
