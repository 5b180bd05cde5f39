"""What a scenario is warned of before it runs."""

from collections.abc import Iterator
from math import inf

from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import short
from mpfl_sim.inputs.player_table import QUEUES
from mpfl_sim.network.layout import RoutedCore
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.file_warnings import file_warnings
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.network import TCP_KEYS, ServerSpec


def scenario_warnings(model: Model) -> list[Note]:
    found = [*network_warnings(model), *_of_the_method(model), *_idle_keys(model), *_vain_compression(model)]
    if model.random and model.stop.trials == 1:
        found.append(Note("one-trial", "One trial of a random scenario gives no interval. Raise trials."))
    found += [*model.learning.given.warnings, *model.training.measure.reach_warnings(model.stop.epsilon)]
    return [*found, *filter(None, (model.training.measure.warning, model.learning.search_warning))]


def network_warnings(model: Model) -> Iterator[Note]:
    deployment, network = model.deployment, model.scenario.network
    yield from file_warnings(model)
    yield from (Note("no-effect", text) for text in deployment.fleet.warnings)
    if network.default_latency is not None and not network.routed:
        yield _no_effect("network.default_latency", " without a topology or links. Use players.latency.")
    if network.default_bandwidth and not network.routed and not network.rtt_matrix:
        yield _no_effect("network.default_bandwidth", " on a star. Use players.uplink and players.downlink.")
    switched_on = [f"network.{key}" for key in TCP_KEYS if key in network.model_fields_set and getattr(network, key)]
    if not network.kind.tcp and (unused := queue_keys(deployment) + switched_on):
        verb = "has" if len(unused) == 1 else "have"
        text = f"{', '.join(unused)} {verb} no effect on the ideal transport, which has no packets or queues."
        yield Note("no-effect", text)
    if network.kind.checked and not network.packet_check and (unused := queue_keys(deployment)):
        verb = "has" if len(unused) == 1 else "have"
        yield Note("no-effect", f"{', '.join(unused)} {verb} no effect while network.packet_check is false.")
    if network.kind.tcp and network.control.rate_based and not network.restart_after_idle:
        yield _no_effect("network.restart_after_idle", f": {network.control.title} never lowers an idle window.")
    if isinstance(core := deployment.core, RoutedCore):
        routes = dict.fromkeys((deployment.sites[b], deployment.sites[a]) for a, b in deployment.first.pairs)
        yield from [Note("shorter-route", why) for route in routes if (why := core.backbone.warning(*route))][:3]


def _no_effect(key: str, why: str) -> Note:
    return Note("no-effect", f"{key} has no effect{why}")


def _of_the_method(model: Model) -> Iterator[Note]:
    scenario, algorithm, sgd, constants = (
        model.scenario,
        model.scenario.algorithm,
        model.training.sgd,
        model.learning.constants,
    )
    step = f"The {algorithm.step_size.shorthand()} step"
    proved = algorithm.step_size.from_theorem and not algorithm.shares_model
    if proved and (sgd.extrapolation or sgd.refresh):
        owner, cure = "pearl-prox" if sgd.prox_weight else "pearl-sgd", ' Use step_size = "tuned".'
        text = f"{step} is that of plain {owner}. Here it is not proved, and may be far too small."
        yield Note("unproved-step", text + cure if model.stop.epsilon else text)
    elif proved and not model.deployment.lockstep:
        plain = (
            " without overlap"
            if scenario.sync.overlaps
            else " with one round in each region"
            if scenario.regions
            else ""
        )
        text = f"{step} is proved only for an uncompressed barrier or relay{plain}, and may diverge here."
        yield Note(
            "unproved-step", f'{text} Compare schedules with step_size = "tuned".' if model.stop.epsilon else text
        )
    if not algorithm.shares_model and (
        note := algorithm.step_size.warning(constants, model.stop.rounds, max(model.local_steps))
    ):
        yield note
    if constants.mu is not None and constants.mu <= 0 and not model.game.runs_user_code:
        yield Note(
            "not-monotone",
            "This game is not strongly monotone. The error is the distance from the point where F(x) = 0.",
        )
    if sgd.refresh:
        yield from unpriced_gradient(model)


def unpriced_gradient(model: Model) -> Iterator[Note]:
    """For a method that takes full gradients."""
    if model.game.stochastic and not model.game.exact_cost:
        text = "An exact gradient is charged as one step time. If it takes longer, give the game `exact_cost`."
        yield Note("unpriced-gradient", text)


def _idle_keys(model: Model) -> Iterator[Note]:
    scenario, idle = model.scenario, idle_factors(model)
    if scenario.algorithm.shares_model and (scenario.game.mu or scenario.game.ell or scenario.game.l_max):
        yield Note(
            "no-effect",
            "game.mu, game.ell and game.l_max have no effect: fedavg uses the constants of its own problem.",
        )
    if scenario.algorithm.shares_model and scenario.server.sends not in (ServerSpec().sends, "others"):
        yield _no_effect("server.sends", ": under fedavg a player downloads one model.")
    if (
        scenario.sync.drops
        and scenario.sync.places == getattr(scenario.sync, "count", 0)
        and scenario.sync.patience() == inf
    ):
        yield _no_effect("sync.late", ": a round waits for all that it drew. Set sync.extra or sync.deadline.")
    if scenario.compression.exact and scenario.compression.value_bits:
        yield _no_effect("compression.value_bits", " without a compressor. Set compression.kind.")
    if scenario.peers and scenario.server != ServerSpec():
        yield _no_effect("[server]", ": a [peers] run has no server.")
    if scenario.precision and not (scenario.stop.epsilon or model.own_timelines):
        yield _no_effect("precision", ": with fixed timing, it is that of the time to ε. Set stop.epsilon.")
    if scenario.draws and not model.learning.random:
        yield _no_effect("draws", ": there is no noise to draw.")
    if model.deployment.currency and not model.deployment.prices:
        yield _no_effect("cost.currency", " without a price. Set cost.per_gb or cost.per_compute_hour.")
    if "bandwidth" in idle:
        yield _no_effect("scale.bandwidth", ": every rate is unlimited. Set players.uplink, for one.")
    if "latency" in idle and scenario.scale.latency:
        yield _no_effect("scale.latency", ": every latency is 0. Set players.latency.")


def idle_factors(model: Model) -> list[str]:
    """The keys of `[scale]` that are set, but have nothing to multiply."""
    if not (given := model.scenario.scale.in_force) or model.deployment.events:
        return []
    instant = not any(node.latency.value or node.latency.draws or node.site for node in model.layout.nodes)
    return [
        key
        for key, idle in (("bandwidth", min(model.layout.rates) == inf), ("latency", instant))
        if idle and key in given
    ]


def queue_keys(deployment: Deployment) -> list[str]:
    """Those that the scenario sets."""
    keys, core = [f"players.{key}" for key in QUEUES if key not in deployment.fleet.defaulted], deployment.core
    keys += [f"{name}.{key}" for name, host in deployment.hosts.items() for key in QUEUES if getattr(host, key)]
    if any(link.queue for link in deployment.network.links or ()):
        keys.append("network.links.queue")
    elif isinstance(core, RoutedCore) and any(edge.queue for edge in core.backbone.topology.edges):
        keys.append("network.topology's queue")
    return keys


def _vain_compression(model: Model) -> list[Note]:
    """Indices and headers may outweigh what a compressor saves."""
    compressed = model.deployment.workload.compressed
    for size in dict.fromkeys(model.deployment.first.action_sizes.values.tolist()) if compressed else ():
        if compressed and (share := compressed(size) / size) >= 1:
            text = f"A compressed action is {short(100 * share)}% of its whole size, so nothing is saved."
            return [Note("no-compression", f"{text} Compress harder, or check action_size and value_bits.")]
    return []
