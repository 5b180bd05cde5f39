"""The protocols that a scenario can choose: their processes, their learning state, and their traits."""

from collections.abc import Callable
from dataclasses import dataclass

from mpfl_sim.learning.averaged import Averaged
from mpfl_sim.learning.regional import InRegions
from mpfl_sim.learning.retractable import Retractable
from mpfl_sim.learning.state import Estimated, LearningState, Overlapped, Published, Relayed, Training
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.drawing import Drawn, DrawnRegions
from mpfl_sim.protocols.gossip import Gossip, NonBlockingGossip
from mpfl_sim.protocols.overlap import Overlapping
from mpfl_sim.protocols.protocol import Protocol, Setup
from mpfl_sim.protocols.regions import Regional
from mpfl_sim.protocols.relay import Relay
from mpfl_sim.protocols.server import Served
from mpfl_sim.scenario.schema import Scenario


@dataclass(frozen=True)
class ProtocolKind:
    """A trait is false unless the protocol declares it, so a new one gets no shortcut by accident."""

    processes: Callable[[Network, Setup], Protocol]
    state: Callable[[Training, range, Setup], LearningState]
    # The first three hold under a schedule that waits for everyone.
    synchronous: bool = False  # each update works from the same versions, however long things take
    waits_out_events: bool = False  # and that stays so while players or links are away
    fresh: bool = False  # those are everyone's latest, as in the paper
    one_view: bool = False  # every player works from one server's latest reply, sends only to it, and loses no work
    periodic: bool = False  # its `state` holds all that decides its future


def _served(training: Training, trials: range, setup: Setup) -> LearningState:
    regions, schedule = {region.node: region.players for region in setup.regions}, setup.schedule
    if training.algorithm.shares_model:
        return Averaged(training, trials, regions, not schedule.averages, schedule.overlaps)
    if regions:
        return InRegions(training, trials, setup.formed, regions)
    if setup.abandons or schedule.drops:
        return Retractable(training, trials, setup.formed)
    return (Overlapped if schedule.overlaps else Published)(training, trials, setup.formed)


def protocol_kind(scenario: Scenario) -> ProtocolKind:
    peers, waits = scenario.peers, {"synchronous": True, "waits_out_events": True}
    if peers and peers.protocol == "relay":
        return ProtocolKind(Relay, lambda training, trials, _: Relayed(training, trials), **waits, fresh=True)
    if peers:
        return ProtocolKind(
            Gossip if peers.wait else NonBlockingGossip,
            lambda training, trials, setup: Estimated(training, trials, setup.neighbours, peers.wait),
            synchronous=peers.wait,
        )
    keeps = not (scenario.sync.drops or any(event.abandons for event in scenario.events))
    if scenario.sync.places:
        return ProtocolKind(DrawnRegions, _served) if scenario.regions else ProtocolKind(Drawn, _served, one_view=keeps)
    if scenario.regions:
        fresh = all(region.rounds == 1 for region in scenario.regions)
        return ProtocolKind(Regional, _served, **waits, fresh=fresh, periodic=True)
    if scenario.sync.overlaps:
        return ProtocolKind(Overlapping, _served, **waits, periodic=True)
    return ProtocolKind(Served, _served, **waits, fresh=True, one_view=keeps, periodic=True)
