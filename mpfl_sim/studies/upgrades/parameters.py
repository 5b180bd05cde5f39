"""What can be upgraded, and the deployment that results."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from mpfl_sim.base.errors import name_numbers, name_players, quoted
from mpfl_sim.network.backbone import Link
from mpfl_sim.network.controls import CONTROLS
from mpfl_sim.network.layout import Layout, RoutedCore
from mpfl_sim.protocols.events import AccessChange, Event, LinkChange
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.model import Model

_RATES = ("uplink", "downlink", "bandwidth")
_BOTH_WAYS = (0, 1)


class Parameter(NamedTuple):
    """One rate, latency or step time: of a "node", of a backbone's "link", or of all the links of a "matrix".

    Or a setting of the "network", which costs nothing. Its number is then so many streams, or a place in `CONTROLS`.
    """

    owner: str
    number: int
    key: str
    ways: tuple[int, ...] = _BOTH_WAYS  # of a link

    @classmethod
    def of_rate(cls, model: Model, link: int) -> "Parameter":
        layout = model.layout
        if (node := layout.owner(link)) is not None:
            return cls("node", node, _RATES[layout.own_links(node).index(link)])
        routed = isinstance(layout.core, RoutedCore)
        return cls.of_hop(model, link, "bandwidth") if routed else cls("matrix", 0, "bandwidth")

    @classmethod
    def of_hop(cls, model: Model, link: int, key: str) -> "Parameter":
        """Each direction of a backbone's link is a parameter, if it has its own value and no event sets both."""
        layout = model.layout
        whole = cls("link", layout.backbone_link(link), key)
        if (place := whole._inline(model)) is not None:
            apart = getattr((model.scenario.network.links or ())[place], f"reverse_{key}") is not None
        else:
            out, back = (hop.latency_s if key == "latency" else hop.bandwidth_bps for hop in whole._hops(model))
            apart = out != back
        way = layout.directions(whole.number).index(link)
        return whole._replace(ways=(way,)) if apart and not whole._events(model) else whole

    def player(self, model: Model) -> int | None:
        return self.number if self.owner == "node" and self.number < model.game.players else None

    @property
    def setting(self) -> int | str | None:
        """The value that it is given, unless it is bettered by a factor."""
        if self.owner != "network":
            return None
        return self.number if self.key == "streams" else list(CONTROLS)[self.number]

    def gain(self, factor: float) -> float:
        """What its value is multiplied by."""
        return factor if self.key in _RATES else 1 / factor

    def keys(self, model: Model) -> list[str]:
        """The scenario's keys that hold it, those of events last. A link that has none goes by its two sites."""
        return [*self._own_keys(model), *(f"events[{place}].{self.key}" for place in self._events(model))]

    def _own_keys(self, model: Model) -> list[str]:
        if self.setting:
            return [f"network.{self.key}"]
        if self.owner == "matrix":
            return ["network.default_bandwidth"]
        if self.player(model) is not None:
            return [f"players.{self.key}[{self.number}]"]
        if self.owner == "node":
            return [f"{list(model.deployment.hosts)[self.number - model.game.players]}.{self.key}"]
        if (place := self._inline(model)) is None:
            return [self.label(model)]
        names = self.key, f"reverse_{self.key}"
        given = getattr((model.scenario.network.links or ())[place], names[1]) is not None
        return [f"network.links[{place}].{names[way]}" for way in self.ways if given or not way]

    def _events(self, model: Model) -> list[int]:
        return [place for place, event in enumerate(model.deployment.events) if self in set_by(event, model.layout)]

    def _hops(self, model: Model) -> tuple[Link, Link]:
        assert isinstance(model.deployment.core, RoutedCore)
        return model.deployment.core.backbone.both_ways(self.number)

    def _inline(self, model: Model) -> int | None:
        """The link's place in `network.links`, unless a file or a parallel link has a share in it."""
        core, hop = model.deployment.core, self._hops(model)[0]
        assert isinstance(core, RoutedCore)
        for place, spec in enumerate(model.scenario.network.links or ()):
            if (ends := (core.site(spec.source), core.site(spec.target))) == (hop.source, hop.target):
                edges = sum({edge.source, edge.target} == set(ends) for edge in core.backbone.topology.edges)
                return place if edges == len(spec.edges(*ends)) else None
        return None

    def sites(self, model: Model) -> str:
        """The ends of a link, with an arrow for one direction."""
        hop = self._hops(model)[self.ways[0]]
        return f"{quoted(hop.source)} {'–' if self.ways == _BOTH_WAYS else '→'} {quoted(hop.target)}"

    def label(self, model: Model) -> str:
        """With the names of places in it."""
        if self.setting:
            return f"network.{self.key} = {self.setting}"
        if self.owner == "link" or self.player(model) is not None:
            return _of_each([self], model)
        return self._own_keys(model)[0]


def _of_each(alike: list[Parameter], model: Model) -> str:
    """One key of several links or players. A player keeps its number, which is what a scenario's keys take."""
    first, names, sites = alike[0], model.deployment.labels["name"], model.deployment.sites
    if first.owner == "link":
        who = name_numbers("link", (parameter.sites(model) for parameter in alike))
    elif len(alike) == model.game.players > 1:
        who = f"all {len(alike):,} players"
    else:
        known = ((one.number, names[one.number] or sites[one.number]) for one in alike)
        who = name_players(f"{number} ({name})" if name else number for number, name in known)
    return f"{first.key.replace('_', ' ')} of {who}"


def label(parameters: Iterable[Parameter], model: Model) -> str:
    """A set in few words, with the players and the links gathered by key."""
    gathered: dict[object, list[Parameter]] = {}
    for parameter in sorted(parameters):
        alike = parameter.owner == "link" or parameter.player(model) is not None
        gathered.setdefault((parameter.owner, parameter.key) if alike else parameter, []).append(parameter)
    return " + ".join(_of_each(own, model) if own[1:] else own[0].label(model) for own in gathered.values())


def set_by(event: Event, layout: Layout) -> dict[Parameter, float]:
    """The values that an event puts in force."""
    if isinstance(event, AccessChange):
        place = "node", layout.hosts[event.player] if isinstance(event.player, str) else event.player
    elif isinstance(event, LinkChange):
        place = "link", event.link(layout)
    else:
        return {}
    return {Parameter(*place, key): value for key, value in event if key in (*_RATES, "latency") and value}


def upgraded(parameters: frozenset[Parameter], factor: float, model: Model) -> Deployment:
    """With these values bettered by the factor, whether they come from a key, a file, a draw or an event."""
    gains, core, events = {one: one.gain(factor) for one in parameters}, model.deployment.core, []
    for event in model.deployment.events:
        given = set_by(event, model.layout).items()
        events.append(event.model_copy(update={at.key: type(value)(gains.get(at, 1) * value) for at, value in given}))
    for (owner, number, key, ways), gain in gains.items():
        if isinstance(core, RoutedCore) and owner == "link":
            core = RoutedCore(core.backbone.scaled(number, ways, **{key: gain}))
        elif owner == "matrix":
            core = copy(core)
            core.capacities = [gain * capacity for capacity in core.capacities]
    factors = {(one.number, one.key): gain for one, gain in gains.items() if one.owner == "node"}
    network = model.deployment.network.model_copy(update={one.key: one.setting for one in parameters if one.setting})
    return replace(model.deployment, network=network, events=tuple(events), core=core, factors=factors)
