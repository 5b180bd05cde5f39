"""The `[[events]]` of a scenario: absences, and links that fail or change."""

import re
from collections import Counter
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import PlainValidator, model_validator

from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.network.conditions import Aspect
from mpfl_sim.network.layout import Layout, RoutedCore
from mpfl_sim.protocols.protocol import Protocol, Setup
from mpfl_sim.spec import Family, Flag, Index, Name, Rate, Time


def check_player(player: int, setup: Setup, key: str = "player") -> None:
    if player >= (players := len(setup.step_times)):
        raise InputError(f"there is no player {player}. Players count from 0, so give 0 to {players - 1}.", key)


class Event(Family):
    random: ClassVar[bool] = False

    def check(self, setup: Setup) -> None:
        raise NotImplementedError

    @property
    def abandons(self) -> bool:
        """Whether it makes players lose their work in hand."""
        return getattr(self, "abandon", False)

    def cycle_s(self, setup: Setup) -> float:
        """Where it goes on and on: the seconds in which it shows its averages."""
        return 0.0

    def start(self, protocol: Protocol, number: int) -> None:
        """Set the event going. `number` is its place in the scenario."""
        raise NotImplementedError


class ScriptedEvent(Event):
    """Holds from `at` to `until`, or for good."""

    at: Time
    until: Time | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.until is not None and self.until <= self.at:
            raise InputError(f"{self.until} is not after at, {self.at}. Both count from the start of the run.", "until")
        return self

    def start(self, protocol: Protocol, number: int) -> None:
        def happen(active: bool) -> None:
            if not protocol.finished:
                self.switch(protocol, active)

        for time, active in ((self.at, True), (self.until, False)):
            if time:
                protocol.last_event_at = max(protocol.last_event_at, time)
                protocol.clock.call_first(float(time), happen, active)
            elif time is not None:  # before the first message sets out
                happen(active)

    def switch(self, protocol: Protocol, active: bool) -> None:
        raise NotImplementedError


class Offline(ScriptedEvent):
    kind: Literal["offline"] = "offline"
    player: Index
    abandon: Flag = False

    def check(self, setup: Setup) -> None:
        check_player(self.player, setup)

    def switch(self, protocol: Protocol, active: bool) -> None:
        if active:
            protocol.take_offline(self.player, self.abandon, for_good=self.until is None)
        else:
            protocol.set_online(self.player, True)


class LinkEvent(ScriptedEvent):
    """Concerns both directions of a link between two sites."""

    source: Name
    target: Name

    def link(self, layout: Layout) -> int:
        if not isinstance(layout.core, RoutedCore):
            raise InputError(
                "this event needs a link between sites, from network.topology or network.links. "
                'For a player\'s own link, use kind = "offline" or "access-change".',
                "kind",
            )
        backbone = layout.core.backbone
        return backbone.link(backbone.site(self.source), backbone.site(self.target))

    def check(self, setup: Setup) -> None:
        self.link(setup.layout)


class LinkFailure(LinkEvent):
    kind: Literal["link-failure"] = "link-failure"

    def switch(self, protocol: Protocol, active: bool) -> None:
        protocol.network.conditions.failed += Counter({self.link(protocol.network.layout): 1 if active else -1})
        protocol.network.reroute()


class LinkChange(LinkEvent):
    kind: Literal["link-change"] = "link-change"
    bandwidth: Rate | None = None
    latency: Time | None = None

    def check(self, setup: Setup) -> None:
        super().check(setup)
        if self.bandwidth is None and self.latency is None:
            raise InputError("this event changes nothing. Give a bandwidth or a latency.")

    def switch(self, protocol: Protocol, active: bool) -> None:
        link = self.link(protocol.network.layout)
        rates = dict.fromkeys(protocol.network.layout.directions(link), self.bandwidth)
        _change(self, protocol, active, rates, ("core latency", link), self.latency)


def _read_node(value: Any) -> int | str:
    named = isinstance(value, str) and re.fullmatch(r"server|region \d+", value)
    if not named and (isinstance(value, bool) or not isinstance(value, int) or value < 0):
        raise InputError(
            f'{quoted(value)} is not allowed. Give a player\'s number, "server", or one such as "region 0".'
        )
    return value


class AccessChange(ScriptedEvent):
    kind: Literal["access-change"] = "access-change"
    player: Annotated[int | str, PlainValidator(_read_node)]
    uplink: Rate | None = None
    downlink: Rate | None = None
    latency: Time | None = None

    def check(self, setup: Setup) -> None:
        layout = setup.layout
        if isinstance(self.player, int):
            check_player(self.player, setup)
        elif layout.server is None:
            raise InputError("a [peers] run has no server. Give a player's number.", "player")
        elif self.player not in layout.hosts:
            raise InputError(f"there is no {self.player}. {suggest(self.player, layout.hosts)}", "player")
        if self.uplink is None and self.downlink is None and self.latency is None:
            raise InputError("this event changes nothing. Give an uplink, a downlink or a latency.")

    def switch(self, protocol: Protocol, active: bool) -> None:
        node = self.player if isinstance(self.player, int) else protocol.network.layout.hosts[self.player]
        uplink, downlink = protocol.network.layout.own_links(node)
        _change(self, protocol, active, {uplink: self.uplink, downlink: self.downlink}, ("latency", node), self.latency)


def _change(
    event: ScriptedEvent, protocol: Protocol, active: bool, rates: dict[int, Any], aspect: Aspect, latency: float | None
) -> None:
    for link, rate in rates.items():
        if rate is not None:
            protocol.network.conditions.override(event, ("rate", link), rate / 8, active)
    if latency is not None:
        protocol.network.conditions.override(event, aspect, float(latency), active)
    protocol.network.reroute()
