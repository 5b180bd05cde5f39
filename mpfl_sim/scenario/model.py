"""A scenario with every value resolved, and every check made that needs more than one table."""

from collections.abc import Callable
from copy import copy
from functools import cached_property

from mpfl_sim.base.errors import at_key, in_source
from mpfl_sim.base.timeline import Recorder
from mpfl_sim.inputs.player_table import QUEUES
from mpfl_sim.learning.compression import VALUE_BYTES
from mpfl_sim.learning.method import InFull, Method
from mpfl_sim.learning.regional import InRegions
from mpfl_sim.learning.state import Estimated, LearningState, Overlapped, Published, Relayed, Training
from mpfl_sim.learning.step_sizes import Searched
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.layout import Access, Layout
from mpfl_sim.network.network import Network
from mpfl_sim.protocols.events import ScriptedEvent
from mpfl_sim.protocols.gossip import Gossip, NonBlockingGossip
from mpfl_sim.protocols.overlap import Overlapping
from mpfl_sim.protocols.protocol import Protocol, Setup
from mpfl_sim.protocols.regions import Regional
from mpfl_sim.protocols.relay import Forwarding, Relay, plan_forwarding
from mpfl_sim.protocols.server import Served
from mpfl_sim.scenario import checks
from mpfl_sim.scenario.cost import CostSpec
from mpfl_sim.scenario.goal import measure
from mpfl_sim.scenario.network import HostSpec
from mpfl_sim.scenario.peers import Labels
from mpfl_sim.scenario.players import Fleet
from mpfl_sim.scenario.regions import resolve_regions
from mpfl_sim.scenario.schema import DEFAULT_ROUNDS, Scenario

Work = Callable[[int, int, int], float]


class Model:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.events = [scenario.scale.table(event) for event in scenario.events]
        with in_source(scenario._source):
            checks.refuse_combinations(scenario)
            self._resolve_learning()
            self._resolve_network()
            self.own_timelines = (
                self.fleet.random or scenario.sync.random or any(event.random for event in scenario.events)
            )
            self.own_timelines |= scenario.network.kind.packets and self.first.layout.lossy
            self.random = self.noisy or self.own_timelines or scenario.compression.random
            self.trials = checks.count_trials(scenario, self.game, self.random, self.own_timelines)
            self.neighbours = self._neighbours(self.first.layout) if scenario.peers else None
            checks.refuse_gaps(scenario, self.first, self.pairs)
        self.step_was_searched = False
        self.search_warning: str | None = None
        self.last_event_at = max(
            (e.until or e.at for e in scenario.events if isinstance(e, ScriptedEvent)), default=0.0
        )

    def _resolve_learning(self) -> None:
        scenario, algorithm = self.scenario, self.scenario.algorithm
        with at_key("game"):
            game = scenario.game.build()
        with at_key("algorithm"):
            self.game = game = algorithm.problem(game)
            self.constants = game.constants if algorithm.shares_model else scenario.game.constants(game)
            sgd = algorithm.sgd(game, self.constants)
            horizon = scenario.stop.rounds or algorithm.local_steps.rounds
            with at_key("local_steps"):
                step_count = algorithm.bind_steps(game, sgd, horizon)
            with at_key("step_size"):
                step_size = algorithm.bind_step(self.constants, horizon)
        self.regions = resolve_regions(scenario.regions, game.players)
        # Those that the server's schedule deals with: the regions, and the players outside them.
        self.parties = game.players - sum(len(region.players) - 1 for region in self.regions)
        checks.refuse_schedule(scenario, game.players, self.parties)
        rounds = horizon or DEFAULT_ROUNDS
        goal = measure(scenario, game)
        self.error, self.scale, self.goal_warning = goal.kind, goal.scale, goal.warning
        self.start_error = goal.first / self.scale
        # A method sees all that its player was sent, which may be more than the player's cost depends on.
        seen = InFull(game) if self.own_method and (scenario.peers or scenario.server.sends != "needed") else game
        steps = sgd, step_count, step_size
        self.training = Training(scenario.seed, seen, algorithm, *steps, scenario.compression, rounds, goal)
        self.noisy = sgd.noisy

    def _resolve_network(self) -> None:
        scenario = self.scenario
        with at_key("players"):
            self.fleet = Fleet(scenario.players, self.game.dims, scenario.scale)
        hosts: dict[str, HostSpec] = {"server": scenario.server} | {
            f"regions[{k}]": region for k, region in enumerate(scenario.regions)
        }
        self.hosts = {} if scenario.peers else {key: scenario.scale.table(host) for key, host in hosts.items()}
        self.core, self.sites = scenario.network.place(self.fleet.values["site"], self.hosts, scenario.scale)
        with at_key("cost"):
            self.prices = (scenario.cost or CostSpec()).prices(self.sites, self.game.players, self.core.site)
        self.first = self.setup(0)  # that of trial 0, for all that describes the scenario
        for number, event in enumerate(scenario.events):
            with at_key(f"events[{number}]"):
                event.check(self.first.layout, self.game.players)

    def setup(self, trial: int) -> Setup:
        scenario, network = self.scenario, self.scenario.network
        keys = ("step_time", "action_size", "latency", "uplink", "downlink", "loss")
        step_times, sizes, *links = (self.fleet.settings(key, scenario.seed, trial) for key in keys)
        queues = zip(*(self.fleet.values[key] for key in QUEUES), strict=True)
        nodes = [Access(*settings) for settings in zip(self.sites, *links, queues, strict=False)]
        nodes += map(HostSpec.access, self.hosts.values(), self.sites[len(nodes) :])
        game, training, compressor = self.game, self.training, scenario.compression
        layout = Layout(
            nodes,
            self.core,
            server=None if scenario.peers else game.players,
            transport=network.kind,
            window=network.window_bytes,
            loss=network.loss,
            eventful=bool(scenario.events),
            one_at_a_time=True,
            in_order=scenario.sync.overlaps,
            restarts=network.restart_after_idle,
            seed_and_trial=(scenario.seed, trial),
        )
        shrinks = None if compressor.exact else [compressor.size(dim) / (VALUE_BYTES * dim) for dim in game.dims]
        work = step_times, training.step_count, sizes, shrinks, game.needs, game.summed
        return Setup(scenario.seed, trial, training.rounds, layout, *work, self.regions)

    @property
    def currency(self) -> str | None:
        return self.scenario.cost.currency if self.scenario.cost else None

    @property
    def labels(self) -> Labels:
        return {"name": self.fleet.values["name"], "site": self.sites}

    def _neighbours(self, layout: Layout) -> list[list[int]]:
        assert self.scenario.peers
        with at_key("peers.graph"):
            return self.scenario.peers.neighbours(self.game, self.scenario.seed, self.labels, layout.latency)

    def _graph(self, trial: int) -> list[list[int]]:
        """A spanning tree follows the latencies, which may differ from trial to trial."""
        assert self.scenario.peers and self.neighbours
        redrawn = trial and self.scenario.peers.graph == "mst"
        return self._neighbours(self.setup(trial).layout) if redrawn else self.neighbours

    @cached_property
    def _forwarding(self) -> Forwarding:
        return plan_forwarding(self.game.needs, self._graph(0))

    @property
    def replicas(self) -> list[range]:
        """The trials that each replica carries."""
        return [range(trial, trial + 1) for trial in range(self.trials)] if self.own_timelines else [range(self.trials)]

    def protocol(self, clock: Clock, recorder: Recorder, trial: int, work: Work | None = None) -> Protocol:
        """Start the processes of one replica. Without `work`, a user's method is taken to use one gradient a step."""
        scenario, peers, setup = self.scenario, self.scenario.peers, self.setup(trial)
        network = Network(clock, setup.layout, recorder)
        protocol: Protocol
        if peers is None:
            sends = "model" if scenario.algorithm.shares_model else scenario.server.sends
            served = Regional if self.regions else Overlapping if scenario.sync.overlaps else Served
            protocol = served(network, setup, scenario.sync, sends, float(scenario.server.aggregate_time))
            for channel in protocol.server.channels.values() if self.replies_repeat else ():
                network.time_once(channel)
        elif peers.protocol == "gossip":
            protocol = (Gossip if peers.wait else NonBlockingGossip)(network, setup, self._graph(trial))
        else:
            same = (graph := self._graph(trial)) == self.neighbours
            protocol = Relay(network, setup, self._forwarding if same else plan_forwarding(self.game.needs, graph))
        for player in protocol.players:
            player.work = self._reduced_work if self.training.sgd.refresh else work
        for number, event in enumerate(self.events):
            event.start(protocol, number)
        return protocol

    def _reduced_work(self, player: int, version: int, steps: int) -> float:
        return self.training.sgd.work(version, steps)

    def learning_state(self, trials: range) -> LearningState:
        """The values behind that replica's versions."""
        peers = self.scenario.peers
        if peers and peers.protocol == "gossip":
            return Estimated(self.training, trials, self._graph(trials[0]), peers.wait)
        if self.regions:
            return InRegions(self.training, trials, {region.node: region.players for region in self.regions})
        return (Relayed if peers else Overlapped if self.scenario.sync.overlaps else Published)(self.training, trials)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The nodes that exchange messages."""
        if self.neighbours is None:
            return self.first.pairs
        return [(a, b) for a, others in enumerate(self.neighbours) for b in others if a < b]

    @property
    def searched(self) -> bool:
        """Whether the step size has yet to be found."""
        return isinstance(self.scenario.algorithm.step_size, Searched)

    @property
    def lockstep(self) -> bool:
        """Whether the iterates are those of the paper: an uncompressed barrier or relay."""
        scenario = self.scenario
        exact = scenario.peers.protocol == "relay" if scenario.peers else scenario.sync.in_lockstep(self.parties)
        fresh = not scenario.sync.overlaps and all(region.rounds == 1 for region in self.regions)
        return exact and fresh and scenario.compression.exact

    @property
    def timing_is_blind(self) -> bool:
        """Whether no value affects the timing, so that a timeline can be simulated alone, repeated and reused."""
        return self.scenario.algorithm.timing_is_blind

    @property
    def own_method(self) -> bool:
        """Whether the algorithm is a user's, of which nothing is known."""
        return isinstance(self.scenario.algorithm, Method)

    @property
    def has_floor(self) -> bool:
        """Whether noise is known to keep the error from vanishing at a constant step."""
        sgd = self.training.sgd
        return not self.own_method and (bool(sgd.noise_std) if sgd.refresh else self.noisy)

    def with_draws(self) -> "Model":
        """The same, with the trials that its method needs, now that it has turned out to be random."""
        model = Model(self.scenario.model_copy(update={"algorithm": self.scenario.algorithm.as_random()}))
        model.step_was_searched, model.search_warning = self.step_was_searched, self.search_warning
        return model

    def apart(self) -> "Model":
        """The same, with a timeline for each trial."""
        model = copy(self)
        model.own_timelines = True
        checks.count_trials(self.scenario.model_copy(update={"trials": self.trials}), self.game, True, True)
        return model

    @property
    def may_repeat(self) -> bool:
        """Whether, after the last event, the timing depends on nothing but its own state."""
        traced = any(link.trace for link in self.first.layout.access_links)
        steady = self.scenario.algorithm.local_steps.steady and self.training.sgd.refresh <= 1
        return self.timing_is_blind and steady and not (self.own_timelines or traced or self.scenario.peers)

    @cached_property
    def replies_repeat(self) -> bool:
        """Whether a server's replies leave together in each round, on empty links that are as they were before."""
        scenario, nodes = self.scenario, self.first.layout.nodes
        if not self.lockstep or self.regions or scenario.events or not scenario.network.kind.memoryless:
            return False
        settings = *self.first.action_sizes, *(node.latency for node in nodes), *(node.downlink for node in nodes)
        return not any(setting.draws or setting.trace for setting in settings)

    @property
    def plain_steps(self) -> bool:
        """Whether an update is τ steps of the kernel, on a quadratic cost."""
        return self.scenario.algorithm.plain_steps and bool(self.game.quadratic)

    @property
    def may_batch(self) -> bool:
        """Whether `BatchReplay` serves it."""
        scenario = self.scenario
        one_view = not (scenario.peers or scenario.sync.overlaps or self.regions)
        return self.plain_steps and one_view and scenario.compression.exact and self.training.measure.distance

    @property
    def drifts(self) -> bool:
        """Whether local steps pull a shared model away from its target."""
        return self.scenario.algorithm.shares_model and max(self.local_steps) > 1

    @cached_property
    def local_steps(self) -> list[int]:
        """Each player's τ in its first round, at its typical step time."""
        return [self.training.step_count(player, 0, time.value) for player, time in enumerate(self.first.step_times)]

    @cached_property
    def step_sizes(self) -> list[float]:
        return [self.training.step_size(steps, 0) for steps in self.local_steps]

    @cached_property
    def slowest_pace(self) -> float:
        """The least by which an update lowers the error's logarithm, if the step is small. 0 where μ does not say."""
        if self.own_method:
            return 0.0
        return min(2 * max(self.constants.mu or 0, 0) * min(self.step_sizes) * min(self.local_steps), 1)
