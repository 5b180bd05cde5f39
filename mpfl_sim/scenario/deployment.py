"""The part of a model that decides the timeline: machines, links, the protocol, and the work that they carry."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, Self

from mpfl_sim.base.errors import at_key
from mpfl_sim.base.timeline import Recorder
from mpfl_sim.games.base import Game
from mpfl_sim.inputs.player_table import QUEUES
from mpfl_sim.learning.state import Training
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.layout import Access, Core, Layout, lazy_nodes
from mpfl_sim.network.network import Carrier, Network
from mpfl_sim.protocols.events import Event, ScriptedEvent
from mpfl_sim.protocols.protocol import Protocol, Region, Setup
from mpfl_sim.protocols.schedules.base import Schedule
from mpfl_sim.scenario.cost import CostSpec, Prices
from mpfl_sim.scenario.network import HostSpec, NetworkSpec, ServerSpec
from mpfl_sim.scenario.peers import Labels, PeersSpec
from mpfl_sim.scenario.players import Fleet
from mpfl_sim.scenario.protocols import ProtocolKind, protocol_kind
from mpfl_sim.scenario.regions import resolve_regions
from mpfl_sim.scenario.schema import MAX_ROUNDS, Scenario
from mpfl_sim.scenario.settings import ENGINE_UNITS

Work = Callable[[int, int, int], float]  # the step times that a player's update takes, from its version and its τ


class Workload(NamedTuple):
    """All that the timing knows of the learning."""

    game: Game  # for who needs whose action
    rounds: int
    step_count: Callable[[int, int, float], int]
    work: Work | None  # where an update does not take τ step times
    steady: bool  # whether each of a player's updates takes as many as the last
    compressed: Callable[[float], float] | None  # the bytes that compression leaves of so many
    shares_model: bool

    @classmethod
    def of(cls, game: Game, training: Training, sized: bool) -> Self:
        """`sized` says whether `action_size` is set."""
        algorithm, sgd, compressor = training.algorithm, training.sgd, training.compressor
        work = sgd.work if sgd.refresh else None
        steady = algorithm.timing_is_blind and algorithm.local_steps.steady and sgd.refresh <= 1
        shrunk = partial(compressor.shrunk, value_bits=compressor.bits_a_value(sized))
        compressed = None if compressor.exact else lru_cache(maxsize=64)(shrunk)
        return cls(game, training.rounds, training.step_count, work, steady, compressed, algorithm.shares_model)


@dataclass(frozen=True, eq=False)
class Deployment:
    scenario: Scenario  # that it was made from, before any change
    seed: int
    workload: Workload
    protocol: ProtocolKind
    sync: Schedule
    peers: PeersSpec | None
    server: ServerSpec
    network: NetworkSpec
    fleet: Fleet
    hosts: dict[str, HostSpec]  # the server and the regional ones, by their keys
    regions: tuple[Region, ...]
    core: Core
    sites: list[str]  # of each node
    events: tuple[Event, ...]
    prices: Prices | None
    currency: str | None
    factors: Mapping[tuple[int, str], float] = field(default_factory=dict)  # on one key of one node, draws and all
    packet_budget: float = 1.0  # the share of the packet check's usual budget, of which a search takes less

    @classmethod
    def of(cls, scenario: Scenario, workload: Workload) -> Self:
        game, scale, cost = workload.game, scenario.scale, scenario.cost or CostSpec()
        regions = resolve_regions(scenario.regions, game.players)
        with at_key("players"):
            fleet = Fleet(scenario.players, game.dims, scale, game.names)
        named = [("server", scenario.server), *((f"regions[{k}]", region) for k, region in enumerate(scenario.regions))]
        hosts: dict[str, HostSpec] = {} if scenario.peers else {key: scale.table(host) for key, host in named}
        core, sites = scenario.network.place(fleet.values["site"], hosts, scale)
        with at_key("cost"):
            prices = cost.prices(sites, game.players, core.site)
        # A time budget needs no default cap on the rounds beside it, unless the clock might never move.
        uncapped = scenario.stop.time and not (scenario.stop.rounds or scenario.algorithm.local_steps.rounds)
        if uncapped and scale.step_time and fleet.all_take_time:
            workload = workload._replace(rounds=MAX_ROUNDS)
        given = scenario.seed, workload, protocol_kind(scenario), scenario.sync, scenario.peers, scenario.server
        events = tuple(map(scale.table, scenario.events))
        return cls(
            scenario, *given, scenario.network, fleet, hosts, regions, core, sites, events, prices, cost.currency
        )

    def setup(self, trial: int) -> Setup:
        """With that trial's draws, none of them yet taken."""
        network, workload, game = self.network, self.workload, self.workload.game
        columns = {key: self.fleet.settings(key, self.seed, trial) for key in ENGINE_UNITS}
        hosts = list(map(HostSpec.access, self.hosts.values(), self.sites[game.players :]))
        for (node, key), factor in self.factors.items():
            if node < game.players:
                columns[key].made[node] = scaled = columns[key][node].scaled(factor)
                columns[key].values[node] = scaled.value
            else:
                host = hosts[node - game.players]
                hosts[node - game.players] = replace(host, **{key: getattr(host, key).scaled(factor)})
        latency, up, down, loss = (columns[key] for key in ("latency", "uplink", "downlink", "loss"))
        ups, downs = (self.fleet.values[key] for key in QUEUES)

        def access(k: int) -> Access:
            return Access(self.sites[k], latency[k], up[k], down[k], loss[k], (ups[k], downs[k]))

        nodes = lazy_nodes(access, hosts, self.sites, up, down, loss)
        layout = Layout(
            nodes if self.sync.places else list(nodes),  # a list is quicker to read
            self.core,
            server=None if self.peers else game.players,
            transport=network.kind,
            window=network.window_bytes,
            loss=network.loss,
            eventful=bool(self.events),
            one_at_a_time=True,
            in_order=self.sync.overlaps,
            restarts=network.restart_after_idle and not network.control.rate_based,
            control=network.control,
            streams=network.streams,
            seed_and_trial=(self.seed, trial),
        )
        return Setup(
            self.seed,
            trial,
            workload.rounds,
            layout,
            step_times=columns["step_time"],
            overheads=columns["overhead"],
            step_count=workload.step_count,
            action_sizes=columns["action_size"],
            compressed=workload.compressed,
            needs=game.needs,
            summed=game.summed,
            schedule=self.sync,
            sends="model" if workload.shares_model else self.server.sends,
            aggregate_time=float(self.server.aggregate_time),
            regions=self.regions,
            neighbours=self._graph(layout),
            names=self.fleet.values["name"],
            abandons=self.abandons,
        )

    def _graph(self, layout: Layout) -> list[list[int]]:
        """A spanning tree follows the latencies, which may differ from trial to trial."""
        return self._neighbours(layout.latency) if self.peers and self.peers.graph == "mst" else self._fixed_graph

    @cached_property
    def _fixed_graph(self) -> list[list[int]]:
        return self._neighbours(lambda source, target: 0.0)

    def _neighbours(self, latency: Callable[[int, int], float]) -> list[list[int]]:
        with at_key("peers.graph"):
            return self.peers.neighbours(self.workload.game, self.seed, self.labels, latency) if self.peers else []

    @cached_property
    def first(self) -> Setup:
        """That of trial 0, for all that describes the scenario."""
        return self.setup(0)

    def start(
        self, clock: Clock, recorder: Recorder, trial: int, work: Work | None = None, carrier: Carrier | None = None
    ) -> Protocol:
        """The processes of one trial. Without `work`, a user's method is taken to use one gradient a step."""
        setup = replace(self.setup(trial), work=self.workload.work or work)
        protocol = self.protocol.processes(network := Network(clock, setup.layout, recorder, carrier), setup)
        for channel in protocol.nodes[len(protocol.players)].channels.values() if self.replies_repeat else ():
            network.time_once(channel)
        for number, event in enumerate(self.events):
            event.start(protocol, number)
        return protocol

    @property
    def labels(self) -> Labels:
        return {"name": self.fleet.values["name"], "site": self.sites}

    @property
    def parties(self) -> int:
        """Those that the server's schedule deals with: the regions, and the players outside them."""
        return self.fleet.players - sum(len(region.players) - 1 for region in self.regions)

    @property
    def at_work(self) -> int:
        """About how many players work at once."""
        return self.sync.places * self.fleet.players // self.parties or self.fleet.players

    @property
    def abandons(self) -> bool:
        return any(event.abandons for event in self.events)

    @property
    def intermittent(self) -> bool:
        """Whether players keep coming and going, or lose their work as they go."""
        return self.abandons or len(self.scripted) < len(self.events)

    @property
    def scripted(self) -> list[ScriptedEvent]:
        return [event for event in self.events if isinstance(event, ScriptedEvent)]

    @cached_property
    def last_event_at(self) -> float:
        return max((event.until or event.at for event in self.scripted), default=0.0)

    @cached_property
    def random(self) -> bool:
        """Whether each trial has a timeline of its own."""
        lossy = self.network.kind.packets and self.first.layout.lossy
        drawn = self.sync.random or self.sync.places > 0
        return self.fleet.random or drawn or any(event.random for event in self.events) or lossy

    @property
    def lockstep(self) -> bool:
        """Whether the iterates are those of the paper: an uncompressed barrier or relay."""
        return self.protocol.fresh and self.sync.in_lockstep(self.parties) and not self.workload.compressed

    @property
    def synchronous(self) -> bool:
        """Whether each round's iterates are the same however long things take."""
        kind, calm = self.protocol, not self.events
        unmoved = kind.one_view and calm if self.workload.compressed else kind.waits_out_events or calm
        return kind.synchronous and unmoved and self.sync.in_lockstep(self.parties)

    @property
    def may_repeat(self) -> bool:
        """Whether, after the last event, the timing depends on nothing but its own state."""
        varied = self.random or self.first.layout.traces or len(self.scripted) < len(self.events)
        return self.protocol.periodic and self.sync.repeats and self.workload.steady and not varied

    @cached_property
    def replies_repeat(self) -> bool:
        """Whether a server's replies leave together in each round, on empty links that are as they were before."""
        if not (self.protocol.one_view and self.lockstep and self.network.kind.memoryless) or self.events:
            return False
        nodes = self.first.layout.nodes
        settings = *self.first.action_sizes, *(node.latency for node in nodes), *(node.downlink for node in nodes)
        return not any(setting.draws or setting.trace for setting in settings)
