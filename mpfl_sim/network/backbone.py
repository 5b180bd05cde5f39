"""Least-latency routes over a topology."""

import math
from collections.abc import Container
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from heapq import heappop, heappush
from itertools import permutations
from typing import Any

from mpfl_sim.base.errors import InputError, listed, name_link, quoted
from mpfl_sim.base.units import Seconds
from mpfl_sim.inputs.links import Edge
from mpfl_sim.inputs.topology import Topology
from mpfl_sim.network.linux import QUEUE_PACKETS

EARTH_RADIUS_KM = 6371.0
_MOST_TREES, _MOST_ROUTES = 1024, 1 << 18  # random failures make endless states, so the caches are bounded

Route = tuple[int, ...]  # directed link ids: 2k runs from links[k].source to its target, and 2k + 1 back
Latencies = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Link:
    """One direction between two sites."""

    source: str
    target: str
    latency_s: float | None
    bandwidth_bps: float | None
    assumed: tuple[str, ...] = ()  # the scenario keys of the defaults that filled a gap
    queue: int = QUEUE_PACKETS

    def scaled(self, latency: float = 1.0, bandwidth: float = 1.0) -> "Link":
        return replace(
            self,
            latency_s=self.latency_s and latency * self.latency_s,
            bandwidth_bps=self.bandwidth_bps and bandwidth * self.bandwidth_bps,
        )


def great_circle_km(a: tuple[float, float], b: tuple[float, float]) -> float:
    """The haversine formula, on (latitude, longitude) in degrees."""
    lat_a, lon_a, lat_b, lon_b = map(math.radians, (*a, *b))
    across = math.cos(lat_a) * math.cos(lat_b) * math.sin((lon_b - lon_a) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * math.asin(min(1.0, math.sqrt(math.sin((lat_b - lat_a) / 2) ** 2 + across)))


def _as_one(out: Link, back: Link) -> Link:
    """The mean latency and the lower bandwidth, each unknown if that of either direction is."""
    return replace(
        out,
        latency_s=None if out.latency_s is None or back.latency_s is None else (out.latency_s + back.latency_s) / 2,
        bandwidth_bps=out.bandwidth_bps and back.bandwidth_bps and min(out.bandwidth_bps, back.bandwidth_bps),
    )


class Backbone:
    """A topology with its parallel links merged and its gaps filled from the defaults."""

    def __init__(
        self,
        topology: Topology,
        default_latency_s: float | None,
        default_bandwidth_bps: float | None,
        km_per_ms: float = 200,
    ) -> None:
        self.topology = topology
        self._km_per_s = 1000 * km_per_ms
        parallel: dict[frozenset[str], list[Edge]] = {}
        for edge in topology.edges:
            if edge.source != edge.target:
                parallel.setdefault(frozenset((edge.source, edge.target)), []).append(edge)
        self.hops = [  # by directed link id
            self._merge(a, b, edges, default_latency_s, default_bandwidth_bps)
            for edges in parallel.values()
            for a, b in permutations((edges[0].source, edges[0].target))
        ]
        # What routes are chosen on, so that both directions take the same one.
        self.links = [_as_one(*self.both_ways(k)) for k in range(len(parallel))]
        self._exits: dict[str, dict[str, int]] = {site: {} for site in topology.sites}  # the hop to each neighbour
        for k, link in enumerate(self.links):
            self._exits[link.source][link.target] = 2 * k
            self._exits[link.target][link.source] = 2 * k + 1
        self._forget_routes()

    def _forget_routes(self) -> None:
        self._trees: dict[tuple[str, frozenset[int], Latencies], dict[str, tuple[str, int]]] = {}
        self.route, self.warning = lru_cache(_MOST_ROUTES)(self._route), cache(self._warning)

    def scaled(self, link: int, ways: Container[int], **factors: float) -> "Backbone":
        """The same map, with some directions of one link scaled: 0 is from its source, and 1 is back."""
        changed = copy(self)
        changed.hops, changed.links = list(self.hops), list(self.links)
        for way, hop in enumerate(self.both_ways(link)):
            changed.hops[2 * link + way] = hop.scaled(**factors) if way in ways else hop
        changed.links[link] = _as_one(*changed.both_ways(link))
        changed._forget_routes()
        return changed

    def _merge(self, a: str, b: str, edges: list[Edge], latency_s: float | None, bandwidth_bps: float | None) -> Link:
        """Parallel links add their capacities and queues, and the quickest sets the latency."""
        edges = [edge for edge in edges if edge.source == a or not edge.one_way]
        assumed = []
        known = [latency for latency in map(self._latency, edges) if latency is not None]
        if not known and latency_s is not None:
            assumed.append("network.default_latency")
        rates = [edge.bandwidth_bps for edge in edges if edge.bandwidth_bps is not None]
        if len(rates) < len(edges) and bandwidth_bps is not None:
            assumed.append("network.default_bandwidth")
            rates += [bandwidth_bps] * (len(edges) - len(rates))
        total = math.fsum(rates) if len(rates) == len(edges) else None
        queue = sum(edge.queue or QUEUE_PACKETS for edge in edges)
        return Link(a, b, min(known, default=latency_s), total, tuple(assumed), queue)

    def _latency(self, edge: Edge) -> float | None:
        if edge.latency_s is not None:
            return edge.latency_s
        if edge.length_km is not None:
            return edge.length_km / self._km_per_s
        return self._direct_s(edge.source, edge.target)

    def _direct_s(self, a: str, b: str) -> float | None:
        here, there = self.topology.sites.get(a), self.topology.sites.get(b)
        return great_circle_km(here, there) / self._km_per_s if here and there else None

    def both_ways(self, link: int) -> tuple[Link, Link]:
        """The two directions of the link at that place in `links`."""
        return self.hops[2 * link], self.hops[2 * link + 1]

    def site(self, name: str) -> str:
        """The site that a name or a node id stands for."""
        return self.topology.names.find(name)

    def link(self, a: str, b: str) -> int:
        """The place in `links` of the link between two sites."""
        a, b = self.site(a), self.site(b)
        if b not in self._exits[a]:
            neighbours = listed(self._exits[a]) or "no other site"
            raise InputError(
                f"no link joins {quoted(a)} and {quoted(b)}. Name the two ends of one link: "
                f"{quoted(a)} is joined to {neighbours}."
            )
        return self._exits[a][b] >> 1

    def _route(self, a: str, b: str, failed: frozenset[int] = frozenset(), latencies: Latencies = ()) -> Route | None:
        """The least-latency route, or None if there is no path. Both overrides hold places in `links`."""
        route = self._find(a, b, failed, latencies)
        self._refuse_gaps(a, b, route or (), latencies)
        return route

    def _find(self, a: str, b: str, failed: frozenset[int], latencies: Latencies) -> Route | None:
        root, site = (b, a) if (b, failed, latencies) in self._trees else (a, b)
        if (root, failed, latencies) not in self._trees:
            if len(self._trees) >= _MOST_TREES:
                self._trees.clear()
            self._trees[root, failed, latencies] = self._search(root, failed, dict(latencies))
        tree = self._trees[root, failed, latencies]
        if site not in tree:
            return None
        hops = []
        while site != root:
            site, hop = tree[site]
            hops.append(hop)
        return tuple(reversed(hops)) if root == a else tuple(hop ^ 1 for hop in hops)

    def _search(self, root: str, failed: frozenset[int], latencies: dict[int, float]) -> dict[str, tuple[str, int]]:
        """Dijkstra's tree: the site before each site, and the hop from there.

        A path costs (links of unknown latency, picoseconds, hops, Σ 2^k over its links k). Whole numbers
        make ties exact. No two paths share the last term, so both ends choose the same path.
        """
        tree: dict[str, tuple[str, int]] = {}
        heap = [(0, 0, 0, 0, root, root, -1)]
        while heap:
            unknown, picoseconds, hops, order, site, before, hop = heappop(heap)
            if site in tree:
                continue
            tree[site] = before, hop
            for neighbour, hop in self._exits[site].items():
                k = hop >> 1
                if neighbour not in tree and k not in failed:
                    latency = latencies.get(k, self.links[k].latency_s)
                    cost = unknown + (latency is None), picoseconds + round((latency or 0) * 1e12)
                    heappush(heap, (*cost, hops + 1, order | 1 << k, neighbour, site, hop))
        return tree

    def _refuse_gaps(self, a: str, b: str, route: Route, latencies: Latencies) -> None:
        for hop in route:
            link = self.links[hop >> 1]
            gaps = {}
            if link.latency_s is None and hop >> 1 not in dict(latencies):
                gaps["latency"] = 'network.default_latency (such as "5 ms")'
            if link.bandwidth_bps is None:
                gaps["bandwidth"] = 'network.default_bandwidth (such as "1 Gbit/s")'
            if gaps:
                raise InputError(
                    f"the route from {quoted(a)} to {quoted(b)} needs this link, which has no "
                    f"{' and no '.join(gaps)}. Set {' and '.join(gaps.values())}, complete the link, "
                    "or name its heading or attribute in network.columns.",
                    name_link(link.source, link.target),
                    self.topology.name,
                )

    def _warning(self, a: str, b: str) -> str | None:
        """A warning if a link that was left out for its unknown latency could give a shorter route."""
        if all(link.latency_s is not None for link in self.links):
            return None
        import networkx as nx

        latencies = [self.links[hop >> 1].latency_s for hop in self._find(a, b, frozenset(), ()) or ()]
        if not latencies or None in latencies:
            return None
        taken_s = sum(filter(None, latencies))
        unknown, hopeful = self._best_case
        bound_s, path = nx.bidirectional_dijkstra(hopeful, (a, "walked"), (b, "arrived"))
        if bound_s >= taken_s * (1 - 1e-6):
            return None
        step = next(k for k, (_, how) in enumerate(path) if how == "jumped")
        near, far = nx.shortest_path(unknown, path[step - 1][0], path[step][0])[:2]
        return (
            f"The route from {quoted(a)} to {quoted(b)} takes {Seconds(taken_s).human()} and avoids the "
            f"{name_link(near, far)}, whose latency is unknown, but that way could be shorter. "
            "Set network.default_latency to let routes use such links."
        )

    @cached_property
    def _best_case(self) -> tuple[Any, Any]:
        """The links of unknown latency, and a graph whose distances no real route can beat.

        In it, a whole run of unknown links is one jump along the great circle between its ends, and no jump
        follows another. So a dead end offers no short cut.
        """
        import networkx as nx

        unknown, hopeful = nx.Graph(), nx.DiGraph()
        for link in self.links:
            if link.latency_s is None:
                unknown.add_edge(link.source, link.target)
        for site, exits in self._exits.items():
            for how in ("walked", "jumped"):
                hopeful.add_edge((site, how), (site, "arrived"), weight=0)
                for neighbour, hop in exits.items():
                    if (latency := self.links[hop >> 1].latency_s) is not None:
                        hopeful.add_edge((site, how), (neighbour, "walked"), weight=latency)
        # Only a site with a link of known latency can end a jump on a route that is otherwise known.
        ends = {end for k in self.links if k.latency_s is not None for end in (k.source, k.target)}
        for component in nx.connected_components(unknown):
            for a, b in permutations(sorted(component & ends), 2):
                hopeful.add_edge((a, "walked"), (b, "jumped"), weight=self._direct_s(a, b) or 0)
        return unknown, hopeful
