"""The description of a network, apart from its simulation. Rates here are in bytes a second."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import inf

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.lazy import LazyList
from mpfl_sim.base.looping_rate import Trace
from mpfl_sim.inputs.rtt import RttMatrix
from mpfl_sim.network.backbone import Backbone, Latencies
from mpfl_sim.network.census import Census, Column, Counted
from mpfl_sim.network.controls import CUBIC, ControlKind
from mpfl_sim.network.linux import QUEUE_PACKETS
from mpfl_sim.network.transports import IDEAL, TransportKind


@dataclass(frozen=True, slots=True)
class Playback:
    """A trace that is `offset_s` into its loop when the run starts. Times here are the run's."""

    trace: Trace
    offset_s: float

    def carried(self, start: float, end: float) -> float:
        return self.trace.carried(start + self.offset_s, end + self.offset_s)

    def peak_between(self, start: float, end: float) -> float:
        return self.trace.peak_between(start + self.offset_s, end + self.offset_s)

    def finish(self, start: float, size: float) -> float:
        return max(self.trace.finish(start + self.offset_s, size) - self.offset_s, start)


@dataclass(frozen=True, slots=True)
class Setting:
    """A latency, rate, size or step time. `value` holds, unless `draws` or `trace` varies it."""

    value: float
    draws: Iterator[float] | None = None
    trace: Playback | None = None

    def next(self) -> float:
        return self.value if self.draws is None else next(self.draws)

    def scaled(self, factor: float) -> "Setting":
        """With the very same draws, so that a change is not confused with luck."""
        draws = self.draws and (factor * draw for draw in self.draws)
        trace = self.trace and Playback(self.trace.trace.scaled(factor), self.trace.offset_s)
        return Setting(factor * self.value, draws, trace)

    @property
    def peak(self) -> float:
        return self.trace.trace.peak if self.trace else inf if self.draws else self.value


@dataclass(frozen=True, slots=True)
class Access:
    """How a player or the server is attached."""

    site: str
    latency: Setting
    uplink: Setting
    downlink: Setting
    loss: Setting = Setting(0.0)
    # Of the uplink and the downlink, in packets. None is the host's own interface, which holds its senders back.
    queues: tuple[int | None, int] = (None, QUEUE_PACKETS)


class Core:
    """What lies between the access links. In a star, that is nothing."""

    capacities: Sequence[float] = ()

    def path(
        self, source: str, target: str, failed: frozenset[int] = frozenset(), latencies: Latencies = ()
    ) -> tuple[float, tuple[int, ...]] | None:
        """The one-way latency and the links, or None where there is no way."""
        return 0.0, ()

    def site(self, name: str) -> str:
        """The site that a name stands for."""
        raise InputError("a site needs a map. Set network.topology, links or rtt_matrix.")

    def skew(self, link: int) -> float:
        """How much longer the way back takes than this link. A matrix's cell is a round trip already."""
        return 0.0

    def ends(self, link: int) -> tuple[str, str]:
        raise NotImplementedError

    def latency(self, link: int) -> float:
        raise NotImplementedError

    def queue(self, link: int, first_limited: bool) -> int | None:
        return QUEUE_PACKETS


class RoutedCore(Core):
    """Link k of the backbone is the two links 2k and 2k + 1 here, one for each direction."""

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        # The backbone refuses a route over a link of unknown bandwidth, so that value is never used.
        self.capacities = [(link.bandwidth_bps or inf) / 8 for link in backbone.hops]

    def site(self, name: str) -> str:
        return self.backbone.site(name)

    def path(
        self, source: str, target: str, failed: frozenset[int] = frozenset(), latencies: Latencies = ()
    ) -> tuple[float, tuple[int, ...]] | None:
        route = self.backbone.route(source, target, failed, latencies)
        if route is None:
            return None
        changed, hops = dict(latencies), self.backbone.hops
        return sum(changed.get(hop // 2, hops[hop].latency_s or 0.0) for hop in route), route

    def skew(self, link: int) -> float:
        return self.latency(link ^ 1) - self.latency(link)

    def ends(self, link: int) -> tuple[str, str]:
        return self.backbone.hops[link].source, self.backbone.hops[link].target

    def latency(self, link: int) -> float:
        return self.backbone.hops[link].latency_s or 0.0

    def queue(self, link: int, first_limited: bool) -> int | None:
        return self.backbone.hops[link].queue


class MatrixCore(Core):
    """Each ordered pair of different sites is a link of its own."""

    def __init__(self, matrix: RttMatrix, sites: Sequence[str], capacity: float) -> None:
        self.matrix = matrix
        self._sites = list(dict.fromkeys(sites))
        self._numbers = {site: number for number, site in enumerate(self._sites)}
        self.capacities = [capacity] * len(self._sites) ** 2

    def site(self, name: str) -> str:
        return self.matrix.site(name)

    def path(
        self, source: str, target: str, failed: frozenset[int] = frozenset(), latencies: Latencies = ()
    ) -> tuple[float, tuple[int, ...]] | None:
        link = self._numbers[source] * len(self._sites) + self._numbers[target]
        return self.matrix.one_way_s(source, target), (link,) if source != target else ()

    def ends(self, link: int) -> tuple[str, str]:
        source, target = divmod(link, len(self._sites))
        return self._sites[source], self._sites[target]

    def latency(self, link: int) -> float:
        return self.matrix.one_way_s(*self.ends(link))

    def queue(self, link: int, first_limited: bool) -> int | None:
        """A link stands for a whole path, whose sender's own interface may be what limits it."""
        return None if first_limited and self.capacities[link] < inf else QUEUE_PACKETS


def lazy_nodes(
    make: Callable[[int], Access], hosts: Sequence[Access], sites: Sequence[str], up: Column, down: Column, loss: Column
) -> Sequence[Access]:
    """The players, whom `make` makes as they are needed, and then the hosts."""
    players, rates = len(up), np.column_stack([up.values, down.values]).ravel().tolist()
    rates += [link.value for host in hosts for link in (host.uplink, host.downlink)]
    traced = sorted([*(2 * player for player in up.traced), *(2 * player + 1 for player in down.traced)])
    census = Census(rates, traced, loss.drawn or bool(loss.values.any()), up.drawn or down.drawn, sites)
    return Counted(players + len(hosts), lambda node: make(node) if node < players else hosts[node - players], census)


@dataclass(frozen=True)
class Layout:
    """Nodes are the players, then the server if there is one, then any regional servers.

    Node k has uplink 2k and downlink 2k + 1, and the core's links follow. Only this file knows that.
    """

    nodes: Sequence[Access]
    core: Core
    server: int | None
    transport: TransportKind = IDEAL
    window: float | None = None  # in bytes. None is what stock Linux's send buffer lets through
    loss: float = 0.0
    eventful: bool = False  # whether anything may change in mid-run
    one_at_a_time: bool = False  # whether a player never has two messages draining on its own link
    in_order: bool = False  # whether a message waits for the one ahead of it on its channel
    restarts: bool = True  # whether an idle window decays
    control: ControlKind = CUBIC
    streams: int = 1  # the connections between two nodes
    seed_and_trial: tuple[int, int] = (0, 0)  # for the packets that are lost

    @cached_property
    def access_links(self) -> Sequence[Setting]:
        nodes = self.nodes
        links = LazyList(2 * len(nodes), lambda link: getattr(nodes[link // 2], "downlink" if link % 2 else "uplink"))
        return links if isinstance(nodes, Counted) else list(links)

    @cached_property
    def _census(self) -> Census:
        if isinstance(self.nodes, Counted):
            return self.nodes.census
        traced = [link for link, setting in enumerate(self.access_links) if setting.trace]
        lossy = any(node.loss.value or node.loss.draws for node in self.nodes)
        rates, drawn = [link.value for link in self.access_links], any(link.draws for link in self.access_links)
        return Census(rates, traced, lossy, drawn, [node.site for node in self.nodes])

    @property
    def rates(self) -> list[float]:
        """Each link's typical rate, before any event."""
        return self._census.rates + list(self.core.capacities)

    @property
    def rates_vary(self) -> bool:
        """Whether a trace or a distribution changes any as the run goes."""
        return self._census.drawn or bool(self._census.traced)

    @cached_property
    def traces(self) -> dict[int, Playback]:
        """By link."""
        return {link: trace for link in self._census.traced if (trace := self.access_links[link].trace)}

    @cached_property
    def is_star(self) -> bool:
        """Whether there is just one server, and only access links limit the rates."""
        unlimited = not isinstance(self.core, RoutedCore) and min(self.core.capacities, default=inf) == inf
        return self.server == len(self.nodes) - 1 and unlimited

    @property
    def lossy(self) -> bool:
        return bool(self.loss) or self._census.lossy

    @property
    def server_links(self) -> tuple[int, ...]:
        return () if self.server is None else self.own_links(self.server)

    def may_fill(self, server_link: int) -> bool:
        """Whether the players' own links could together fill this one of the server's."""
        links, room = self.access_links, self.access_links[server_link].peak
        facing = (links[link].peak for link in range(1 - server_link % 2, len(links) - 2, 2))
        return room < inf and any(total > room for total in accumulate(facing))

    def own_links(self, node: int) -> tuple[int, int]:
        """Its uplink and its downlink."""
        return 2 * node, 2 * node + 1

    def owner(self, link: int) -> int | None:
        """The node whose access link this is."""
        return link // 2 if link < 2 * len(self.nodes) else None

    def directions(self, backbone_link: int) -> tuple[int, int]:
        return self.own_links(len(self.nodes) + backbone_link)

    def backbone_link(self, link: int) -> int:
        """That of which this link of a routed core is one direction."""
        return link // 2 - len(self.nodes)

    def links(self, source: int, target: int, hops: Sequence[int] | None = None) -> tuple[int, ...]:
        """Every link from one node to another: over these hops of the core, or else as routed before any event."""
        if hops is None:
            hops = (self.core.path(self.nodes[source].site, self.nodes[target].site) or (0.0, ()))[1]
        return 2 * source, *(2 * len(self.nodes) + hop for hop in hops), 2 * target + 1

    def latency(self, source: int, target: int) -> float:
        """The typical one-way latency between two nodes, before any event."""
        ends = self.nodes[source], self.nodes[target]
        path = self.core.path(ends[0].site, ends[1].site)
        return ends[0].latency.value + (path[0] if path else inf) + ends[1].latency.value

    def core_latency(self, link: int) -> float:
        return self.core.latency(link - 2 * len(self.nodes))

    def skew(self, link: int) -> float:
        return self.core.skew(link - 2 * len(self.nodes))

    def queues(self, route: Sequence[int]) -> list[int | None]:
        """How many packets may wait for each link of a route. None holds the sender back, and drops nothing."""
        source, target = self.nodes[route[0] // 2], self.nodes[route[-1] // 2]
        unlimited = source.uplink.value == inf and not source.uplink.trace
        core = [self.core.queue(link - 2 * len(self.nodes), unlimited) for link in route[1:-1]]
        return [None if None in core else source.queues[0], *core, target.queues[1]]

    def draw_loss(self, source: int, target: int) -> float:
        """The share of one message's packets that is lost."""
        return 1 - (1 - self.loss) * (1 - self.nodes[source].loss.next()) * (1 - self.nodes[target].loss.next())

    def node_name(self, node: int) -> str:
        if self.server is None or node < self.server:
            return f"player {node}"
        return "server" if node == self.server else f"region {node - self.server - 1}"

    @cached_property
    def hosts(self) -> dict[str, int]:
        """The nodes of the server and the regional servers, by name."""
        return {self.node_name(node): node for node in range(self.server or len(self.nodes), len(self.nodes))}

    def link_name(self, link: int) -> str:
        if (node := self.owner(link)) is None:
            return " → ".join(self.ends(link))
        return f"{self.node_name(node)} {'downlink' if link % 2 else 'uplink'}"

    def ends(self, link: int) -> tuple[str, ...]:
        if (node := self.owner(link)) is None:
            return self.core.ends(link - 2 * len(self.nodes))
        return (self.node_name(node), self._census.sites[node] or "network")[:: -1 if link % 2 else 1]
