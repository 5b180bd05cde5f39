"""What is refused when a scenario loads."""

from collections import Counter
from itertools import groupby
from operator import itemgetter

from mpfl_sim.base.errors import InputError, at_key, name_players, quoted
from mpfl_sim.learning.method import Method
from mpfl_sim.learning.step_sizes import Tuned
from mpfl_sim.protocols.events import LinkFailure
from mpfl_sim.protocols.schedules.barrier import Barrier
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.peers import MAX_DENSE_PEERS
from mpfl_sim.scenario.schema import Scenario

_MOST_PACKET_LATENCY_S = 86_400


def refuse_combinations(scenario: Scenario) -> None:
    algorithm = scenario.algorithm
    if scenario.peers and not isinstance(scenario.sync, Barrier):
        raise InputError(
            "this is a server's schedule, and a [peers] run has no server. Remove one of them.", "sync.kind"
        )
    if scenario.peers and scenario.sync.overlaps:
        raise InputError(
            'this needs a server. Peers compute while they send under protocol = "gossip" with wait = false.',
            "sync.overlap",
        )
    _refuse_lost_work(scenario)
    if scenario.regions:
        _refuse_with_regions(scenario)
    if algorithm.shares_model and scenario.peers:
        raise InputError("fedavg needs a server to average the models. Remove [peers].", "algorithm.kind")
    if isinstance(algorithm, Method) and algorithm.publishes and scenario.peers:
        raise InputError(
            "this method has a `publish`, and a [peers] run has no server to call it. Remove one of them.",
            "algorithm.kind",
        )
    if isinstance(algorithm.step_size, Tuned) and scenario.stop.epsilon is None:
        raise InputError('"tuned" finds the step that reaches ε soonest. Set stop.epsilon.', "algorithm.step_size")


def _refuse_lost_work(scenario: Scenario) -> None:
    keys = [f"events[{number}].abandon" for number, event in enumerate(scenario.events) if event.abandons]
    obstacles = {
        "a [peers] run has no server to hand lost work out again": scenario.peers,
        "a region waits for all its players, so none of their work can be dropped": scenario.regions,
        "under overlap the next update has built on the work that would be lost": scenario.sync.overlaps,
    }
    for key in ["sync.late", *keys] if scenario.sync.drops else keys:
        for obstacle in filter(obstacles.get, obstacles):
            raise InputError(f"{obstacle}. Remove one of them.", key)


def _refuse_with_regions(scenario: Scenario) -> None:
    if scenario.peers:
        raise InputError(
            "regional servers report to a server, and a [peers] run has none. Remove one of them.", "regions"
        )
    if scenario.sync.overlaps:
        raise InputError(
            "a region's barriers need its players' latest actions, which overlap would hold back. Remove one of them. "
            "A region's rounds also put the wait for the server to use.",
            "sync.overlap",
        )


def refuse_schedule(deployment: Deployment) -> None:
    parties, peers = deployment.parties, deployment.peers
    if peers and peers.protocol == "relay" and deployment.workload.game.summed and parties > MAX_DENSE_PEERS:
        raise InputError(
            f"relay sends every action to every player of this game, and is limited to {MAX_DENSE_PEERS:,} of them. "
            "Use a server.",
            "peers.protocol",
        )
    for key in ("count", "concurrency") if deployment.regions else ():
        if parties < (getattr(deployment.sync, key, None) or 0) <= deployment.fleet.players:
            raise InputError(
                f"a region counts as one, so there are only {parties:,} regions and other players. Lower it.",
                f"sync.{key}",
            )
    with at_key("sync"):
        deployment.sync.check(parties)


def refuse_gaps(deployment: Deployment) -> None:
    setup = deployment.first
    layout, sites = setup.layout, deployment.sites
    needs_tcp = {
        "network.loss": layout.loss,
        "network.window": deployment.network.window not in (None, "unlimited"),
        "players.loss": layout.lossy,
    }
    for key, given in needs_tcp.items():
        if given and not layout.transport.tcp:
            raise InputError('the ideal transport has no packets. Set network.transport = "tcp", or remove this.', key)
    if layout.transport.packets and any(node.latency.value > _MOST_PACKET_LATENCY_S for node in layout.nodes):
        problem = 'a latency is over 1 d, in which each packet is sent hundreds of times. Lower it, or use "tcp".'
        raise InputError(problem, "network.transport")
    updates = (step.value + overhead.value for step, overhead in zip(setup.step_times, setup.overheads, strict=True))
    if deployment.peers and not deployment.peers.wait and not all(updates):
        raise InputError(
            "without waiting, a player that takes no time never stops. Give it a time.", "players.step_time"
        )

    routes = dict.fromkeys((sites[a], sites[b]) for a, b in setup.pairs)
    failures = [event for event in deployment.events if isinstance(event, LinkFailure)]
    with at_key("network"):
        for a, b in routes:
            if layout.core.path(b, a) is None or layout.core.path(a, b) is None:
                cut = [player for player, site in enumerate(sites[: len(setup.step_times)]) if site == a]
                who = name_players(cut) if cut else layout.node_name(sites.index(a))
                raise InputError(
                    f"no route joins {quoted(a)} ({who}) and {quoted(b)}. Move one of them, or add a link."
                )
        switches = [(event.at, event.link(layout), 1) for event in failures]
        switches += [(event.until, event.link(layout), -1) for event in failures if event.until is not None]
        down: Counter[int] = Counter()
        for _, together in groupby(sorted(switches), itemgetter(0)):
            for _, link, change in together:
                down[link] += change
            failed = frozenset(+down)
            for a, b in routes:
                layout.core.path(b, a, failed)  # a detour may meet a gap in the file
