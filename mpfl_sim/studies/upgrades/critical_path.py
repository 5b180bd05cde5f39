"""Where each player's cycle spends its time, read from the timeline up to the goal."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mpfl_sim.base.timeline import ARRIVED, UPDATED
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.network.layout import RoutedCore
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.engine import Piece, Run
from mpfl_sim.studies.upgrades.parameters import Parameter, set_by

KINDS = ("compute", "upload", "download", "latency")
_Seconds = dict[Parameter, float]


class _Leg(NamedTuple):
    """All the messages from one node to another, on the route that most of them took."""

    source: int
    target: int
    links: tuple[int, ...]
    messages: float
    seconds: float  # of one message


@dataclass
class Cycle:
    """One update of one player: its computing, and its messages there and back."""

    pace: float = 0.0  # in seconds
    held: float = 0.0  # the share of the run in which the rounds waited for it last
    # For each of `KINDS`, the seconds that each parameter acts on. The links of one route all act on the same seconds.
    parts: dict[str, _Seconds] = field(default_factory=lambda: {kind: defaultdict(float) for kind in KINDS})

    def seconds(self, kind: str) -> float:
        return max(self.parts[kind].values(), default=0.0)

    def parameters(self, kind: str) -> list[Parameter]:
        """What must be upgraded to shorten this part: a route's slow links together, or its longest latency."""
        part = self.parts[kind]
        return [max(part, key=part.__getitem__)] if part and kind == "latency" else list(part)


class _Spans:
    """An observer that adds up the spans of runs, and ends each at `until`. The timing would not do for a method."""

    def __init__(self, until: float) -> None:
        self._until = until
        self.runs: dict[int, tuple[Run, dict[int, np.ndarray]]] = {}  # by trial, with the counts, seconds and bytes

    def __call__(self, run: Run, piece: Piece) -> None:
        if run.trial not in self.runs or self.runs[run.trial][0] is not run:
            self.runs[run.trial] = run, {kind: np.zeros((3, 0)) for kind in (ARRIVED, UPDATED)}
        entries, sums = piece.entries, self.runs[run.trial][1]
        size = max(len(run.timing.timeline.routes), run.model.game.players)
        for kind, by in ((ARRIVED, "count"), (UPDATED, "node")):  # by route, and by player
            own = entries[(entries["kind"] == kind) & (entries["time"] <= self._until)]
            added = [np.bincount(own[by], weights, size) for weights in (None, own["time"] - own["start"], own["size"])]
            sums[kind] = np.pad(sums[kind], ((0, 0), (0, size - sums[kind].shape[1]))) + added
        if run.now >= self._until:
            run.stop("interrupted")


class CriticalPath:
    def __init__(self, evaluator: Evaluator, model: Model, until: float, factor: float) -> None:
        evaluator.watch(model, spans := _Spans(until), "Following the critical path")
        self._layout, self._factor, self._varied = model.layout, factor, model.own_timelines
        self._varied |= any(link.trace for link in self._layout.access_links)
        self._of_rate, self._of_hop = cache(partial(Parameter.of_rate, model)), cache(partial(Parameter.of_hop, model))
        self._rates, self._loads = self._layout.rates, Counter[int]()
        self._delays: _Seconds = {}
        for parameter, value in (
            item for event in model.deployment.events for item in set_by(event, self._layout).items()
        ):
            if parameter.key == "latency":
                self._delays[parameter] = max(value, self._delays.get(parameter, 0))
            for link in (link for link in range(len(self._rates)) if self._of_rate(link) == parameter):
                self._rates[link] = min(self._rates[link], value / 8)  # each link is judged at its worst
        totals: dict[tuple[int, int, tuple[int, ...]], np.ndarray] = defaultdict(lambda: np.zeros(3))
        held, work = np.zeros(model.game.players), np.zeros((3, model.game.players))
        for run, sums in spans.runs.values():
            held, work = held + run.final.players["held"], work + sums[UPDATED][:, : len(held)]
            for route, own in zip(run.timing.timeline.routes, sums[ARRIVED].T, strict=False):
                totals[route] += own
        self._legs: dict[int, dict[int, _Leg]] = defaultdict(dict)
        for (source, target, links), (messages, seconds, size) in sorted(totals.items(), key=lambda item: item[1][0]):
            if messages:
                self._legs[source][target] = _Leg(source, target, links, messages, seconds / messages)
                self._loads.update(dict.fromkeys(links, size))
        updates, computing, _ = work
        self.cycles = [Cycle(held=share) for share in held / (held.sum() or 1)]
        for player, cycle in enumerate(self.cycles):
            if seconds := computing[player] / max(updates[player], 1):
                cycle.pace = cycle.parts["compute"][Parameter("node", player, "step_time")] = seconds
            cycle.pace += model.deployment.first.overheads[player].value
            for kind, leg in self._way(player):
                self._add(cycle, kind, leg, min(leg.messages / max(updates[player], 1), 1))

    def _way(self, node: int) -> list[tuple[str, _Leg]]:
        """To the server and back, by way of any that stands between. A peer's is to its farthest neighbour."""
        server, legs = self._layout.server, self._legs[node]
        if node == server or not legs:
            return []
        out = legs.get(-1 if server is None else server) or max(legs.values(), key=lambda leg: leg.seconds)
        back = server is not None and self._legs[out.target].get(node)
        if not back:
            return [("upload", out)]
        return [
            ("upload", out),
            ("download", back),
            *(self._way(out.target) if server in self._legs[out.target] else []),
        ]

    def _add(self, cycle: Cycle, kind: str, leg: _Leg, weight: float) -> None:
        layout = self._layout
        latency = min(layout.latency(leg.source, leg.target), leg.seconds)
        # A link is busy for this long in each of the leg's cycles, with others' messages too.
        busy = {link: self._loads[link] / self._rates[link] / leg.messages for link in leg.links}
        transfer = leg.seconds - latency
        if layout.transport.tcp:  # the rest is spent waiting for acknowledgements
            transfer = min(transfer, (2 if self._varied else 1.1) * max(busy.values()))
        cycle.pace += weight * leg.seconds
        # Once the slowest link is upgraded, any within the factor of it takes its place.
        slow = min(transfer, max(busy.values())) / self._factor
        spread = 2 if self._varied else 1  # where rates vary, some messages are slower than the mean
        for link, seconds in busy.items():
            if spread * seconds > slow > 0:
                cycle.parts[kind][self._of_rate(link)] += weight * min(seconds, transfer)
        for parameter, seconds in self._latencies(leg).items():
            if seconds and latency:
                cycle.parts["latency"][parameter] += weight * seconds * (leg.seconds - transfer) / latency
            if parameter in self._delays:
                cycle.parts["latency"][parameter] += weight * min(self._delays[parameter], leg.seconds - latency)

    def _latencies(self, leg: _Leg) -> _Seconds:
        layout = self._layout
        parts = {Parameter("node", node, "latency"): layout.nodes[node].latency.value for node in leg[:2]}
        if isinstance(layout.core, RoutedCore):
            for link in leg.links[1:-1]:
                parts[self._of_hop(link, "latency")] = layout.core_latency(link)
        return parts
