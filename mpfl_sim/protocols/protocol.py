"""A protocol starts the nodes, and says when a round ends."""

import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mpfl_sim.base.timeline import GONE
from mpfl_sim.network.census import Column
from mpfl_sim.network.layout import Layout, Setting
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.node import Node, Player
from mpfl_sim.protocols.schedules.base import Schedule

Cycle = tuple[float, float, float, float]  # the seconds of latency, transfer, compute and overhead


class Region(NamedTuple):
    node: int  # of its regional server
    players: tuple[int, ...]
    rounds: int  # its own barriers in each global round


@dataclass(frozen=True)
class Setup:
    """All that one trial's processes know of the scenario."""

    seed: int
    trial: int
    rounds: int
    layout: Layout
    step_times: Column[Setting]
    overheads: Column[Setting]
    step_count: Callable[[int, int, float], int]
    action_sizes: Column[Setting]
    compressed: Callable[[float], float] | None  # the bytes that compression leaves of so many
    needs: Callable[[int], list[int]]  # the players on whom one's cost depends
    summed: bool  # whether their sum is enough
    schedule: Schedule
    sends: str  # what a server's reply holds
    aggregate_time: float
    regions: tuple[Region, ...]
    neighbours: list[list[int]]  # of each peer. Empty where there is a server
    names: Sequence[str | None] = ()
    abandons: bool = False  # whether going offline may lose the work in hand
    # From a player's number, its version and τ: the step times that an update takes, where that is not τ.
    work: Callable[[int, int, int], float] | None = None

    @property
    def formed(self) -> bool:
        """Whether a reply is one vector that the server forms: a sum, or a shared model."""
        return self.sends == "model" or (self.sends == "needed" and self.summed)

    @cached_property
    def parents(self) -> list[int]:
        """The node that each player talks to, where there is a server: that, or its regional server."""
        homes, players = (
            {player: region.node for region in self.regions for player in region.players},
            len(self.step_times),
        )
        return [homes.get(player, players) for player in range(players)]

    @cached_property
    def in_step(self) -> bool:
        """Whether each publication holds exactly one new update from every player."""
        parties = len(self.step_times) - sum(len(region.players) - 1 for region in self.regions)
        return self.schedule.in_lockstep(parties) and all(region.rounds == 1 for region in self.regions)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The nodes that exchange messages: neighbours, or each player and regional server with the node above it."""
        if self.neighbours:
            return [(a, b) for a, others in enumerate(self.neighbours) for b in others if a < b]
        return [*enumerate(self.parents), *((region.node, len(self.step_times)) for region in self.regions)]


class Comings(typing.Protocol):
    """An event by which players keep coming and going."""

    def back_at(self, player: int) -> float: ...

    def follow(self, player: int) -> None: ...

    def release(self, player: int) -> None: ...


class Protocol:
    players: Sequence[Player]
    nodes: list[Node]

    def __init__(self, network: Network, setup: Setup) -> None:
        self.network, self.clock, self.setup = network, network.clock, setup
        self.round, self.round_at = -1, 0.0
        self.finished = False
        self.futile = False  # whether it was finished because all work is lost before it is done
        self.last_event_at = 0.0  # until then, a scripted event may revive a run that has stopped

    def close_round(self, closer: int, cycle: Cycle, server: float = 0, idle: float = 0) -> None:
        """Count a round.

        Its time goes to the `server`, to `idle` waiting, and then to the parts of the last `cycle` of the
        player that closed it. Its overhead counts as waiting.
        """
        now, (latency, transfer, compute, overhead) = self.clock.now, cycle
        held, total = max(now - self.round_at - server - idle, 0.0), latency + transfer + compute
        scale = held / (total + overhead) if total + overhead > held else 1.0
        parts = latency * scale, transfer * scale, compute * scale, server, idle + held - total * scale
        self.round += 1
        self.round_at = now
        self.network.recorder.round(self.round, closer, held, parts)
        if self.round >= self.setup.rounds:
            self.finished = True
            self.network.recorder.close()

    def close_idle_round(self, server: float = 0) -> None:
        """One that nobody was waited for."""
        self.close_round(0, (0.0, 0.0, 0.0, 0.0), server, self.clock.now - self.round_at - server)

    def set_online(self, player: int, online: bool) -> None:
        if online:
            self.players[player].come_back()
        else:
            self.players[player].leave()

    def take_offline(self, player: int, abandon: bool, for_good: bool) -> None:
        """The messages of one that is gone for good are dropped."""
        self.set_online(player, False)
        if abandon:
            self.abandon(player)
        if for_good:
            self.network.recorder.record(GONE, player)
            self.network.conditions.gone.add(player)
            self.network.reroute()

    def abandon(self, player: int) -> None:
        """Its work in hand is lost, if it has any."""
        raise NotImplementedError

    def add_comings(self, comings: Comings) -> None:
        for player in range(len(self.players)):
            comings.follow(player)

    def state(self) -> list[float] | None:
        """All that decides the future, as counts and times from now, so that it can repeat. None forbids that."""
        return None

    def active(self) -> bool:
        """Whether anything is under way, or would be once the players that are away return."""
        gone = self.network.conditions.gone
        working = (node.busy and node.index not in gone for node in self.nodes)
        return not self.finished and (bool(self.network.moving) or any(working))
