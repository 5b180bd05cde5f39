"""The state of the links at this moment: as laid out, then as traces, draws and events have changed it."""

from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import inf

from mpfl_sim.network.clock import Clock, Timer
from mpfl_sim.network.layout import Layout
from mpfl_sim.network.message import Message

# ("rate", link), ("latency", node) or ("core latency", backbone link)
Aspect = tuple[str, int]


class Conditions:
    def __init__(self, clock: Clock, layout: Layout, changed: Callable[[int], None]) -> None:
        self._clock, self.layout, self._changed = clock, layout, changed
        self.access = layout.access_links
        self.nominal = layout.rates
        self._natural = list(self.nominal)
        self.capacities = list(self.nominal)
        self.offline: set[int] = set()
        self.gone: set[int] = set()  # offline for good
        self.absences: dict[int, deque[list[float]]] = {}  # each node's latest, from when to when
        self.failed: Counter[int] = Counter()
        self.overrides: dict[Aspect, list[tuple[object, float]]] = {}  # each event in force, and its value
        self._rate_changes: dict[int, list[tuple[float, float | None]]] = {}  # since when, and the overriding rate
        self._users: Counter[int] = Counter()
        self._timers = {link: Timer(clock, partial(self._follow_trace, link)) for link in layout.traces}
        self.traces = dict(layout.traces)  # those in force
        self._segment_ends = dict.fromkeys(self._timers, 0.0)

    def varies(self, link: int) -> bool:
        """Whether a trace or a distribution sets this link's rate."""
        return link < len(self.access) and bool(self.access[link].trace or self.access[link].draws)

    def typical_latency(self, node: int) -> float:
        return self._current(("latency", node), self.layout.nodes[node].latency.value)

    def core_latency(self, link: int) -> float:
        return self._current(("core latency", self.layout.backbone_link(link)), self.layout.core_latency(link))

    def typical_rate(self, link: int) -> float:
        return self._current(("rate", link), self.nominal[link])

    def could_carry(self, link: int, until: float) -> float:
        """The bytes that the link had room for since the start. A rate drawn for each use counts as its median."""
        changes = [(0.0, None), *(change for change in self._rate_changes.get(link, ()) if change[0] < until)]
        setting, total = self.access[link] if link < len(self.access) else None, 0.0
        for (start, rate), (end, _) in pairwise([*changes, (until, None)]):
            if rate is None and setting and setting.trace:
                total += setting.trace.carried(start, end)
            elif end > start:
                total += (end - start) * (self.nominal[link] if rate is None else rate)
        return total

    def latency(self, node: int) -> float:
        """The node's access latency for one message."""
        return self._current(("latency", node), self.layout.nodes[node].latency.next())

    def path(self, source: int, target: int) -> tuple[float, tuple[int, ...]] | None:
        """The latency of the core between two nodes, and every link from one to the other."""
        nodes = self.layout.nodes
        latencies = [(key, values[-1][1]) for (kind, key), values in self.overrides.items() if kind == "core latency"]
        found = self.layout.core.path(nodes[source].site, nodes[target].site, frozenset(self.failed), tuple(latencies))
        return found and (found[0], self.layout.links(source, target, found[1]))

    def skew(self, links: tuple[int, ...]) -> float:
        """How much longer the way back takes than this route. An event gives both directions one latency."""
        own = (link for link in links[1:-1] if ("core latency", self.layout.backbone_link(link)) not in self.overrides)
        return sum(map(self.layout.skew, own))

    def blocks(self, message: Message) -> bool:
        """Whether one of its ends is gone, or a link on its route has failed."""
        if not self.gone.isdisjoint((message.channel.source, message.channel.target)):
            return True
        return any(self.layout.backbone_link(link) in self.failed for link in message.route.links[1:-1])

    def override(self, event: object, aspect: Aspect, value: float, active: bool) -> None:
        """Begin or end a change. Of those in force, the latest wins."""
        values = self.overrides.setdefault(aspect, [])
        if active:
            values.append((event, value))
        else:
            values.remove((event, value))
        if not values:
            del self.overrides[aspect]
        if aspect[0] == "rate":
            self._rate_changes.setdefault(aspect[1], []).append((self._clock.now, values[-1][1] if values else None))
            self._update(aspect[1])

    def set_online(self, node: int, online: bool) -> None:
        if online:
            self.absences[node][-1][1] = self._clock.now
        else:
            self.absences.setdefault(node, deque(maxlen=16)).append([self._clock.now, inf])
        (self.offline.discard if online else self.offline.add)(node)
        for link in self.layout.own_links(node):
            self._update(link)

    def time_online(self, nodes: list[int], start: float, end: float) -> float:
        """For how much of a recent period all these nodes were online."""
        total = end - start
        if self.absences:
            for since, until in sorted(away for node in nodes for away in self.absences.get(node, ())):
                if (overlap := min(until, end) - max(since, start)) > 0:
                    total, start = total - overlap, until
        return total

    def enter(self, link: int, follow: bool = True) -> None:
        """A flow starts on a link that varies. A trace is followed only while the link is in use."""
        self._users[link] += 1
        if link not in self._timers:
            self._natural[link] = self.access[link].next()
            self._update(link)
        elif follow and self._users[link] == 1:
            self._follow_trace(link, resuming=True)

    def leave(self, link: int) -> None:
        self._users[link] -= 1
        if link in self._timers and not self._users[link]:
            self._timers[link].set(inf)

    def _follow_trace(self, link: int, resuming: bool = False) -> None:
        playback = self.access[link].trace
        assert playback
        position = self._clock.now + playback.offset_s if resuming else self._segment_ends[link]
        self._natural[link], self._segment_ends[link] = playback.trace.segment(position)
        self._timers[link].set(self._segment_ends[link] - playback.offset_s)
        self._update(link)

    def _current(self, aspect: Aspect, default: float) -> float:
        return self.overrides[aspect][-1][1] if aspect in self.overrides else default

    def _update(self, link: int) -> None:
        offline = self.layout.owner(link) in self.offline
        capacity = 0.0 if offline else self._current(("rate", link), self._natural[link])
        followed = link in self.traces
        if link in self._timers and (playback := self.access[link].trace):
            self.traces[link] = playback
            if offline or ("rate", link) in self.overrides:
                del self.traces[link]
        if capacity != self.capacities[link] or followed != (link in self.traces):
            self.capacities[link] = capacity
            self._changed(link)
