"""What a scenario is warned of before it runs."""

from math import inf

from mpfl_sim.base.errors import counted
from mpfl_sim.base.units import short
from mpfl_sim.inputs.player_table import QUEUES
from mpfl_sim.learning.compression import VALUE_BYTES
from mpfl_sim.network.layout import RoutedCore
from mpfl_sim.scenario.file_warnings import file_warnings
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.network import SWITCHES, ServerSpec


def doubts(model: Model) -> list[str]:
    scenario, algorithm, network = model.scenario, model.scenario.algorithm, model.scenario.network
    found: list[str | None] = [*file_doubts(model), *model.deployment.fleet.warnings]
    if algorithm.shares_model:
        found.append(
            "fedavg has a different target: one shared model that minimises the sum of the players' own costs. "
            "Its error is not a distance from the equilibrium, so its time is not a time to equilibrium."
        )
    elif algorithm.step_size.from_theorem and (model.training.sgd.extrapolation or model.training.sgd.refresh):
        owner = "pearl-prox" if model.training.sgd.prox_weight else "pearl-sgd"
        found.append(
            f"The {algorithm.step_size.shorthand()} step is that of plain {owner}. Here it is not proved, and may be "
            "far too small." + ' Use step_size = "tuned".' * bool(scenario.stop.epsilon)
        )
    elif algorithm.step_size.from_theorem and not model.deployment.lockstep:
        plain = " without overlap" * scenario.sync.overlaps + " with one round in each region" * bool(model.deployment.regions)
        found.append(
            f"The {algorithm.step_size.shorthand()} step is proved only for an uncompressed barrier or relay{plain}, "
            "and may diverge here." + ' Compare schedules with step_size = "tuned".' * bool(scenario.stop.epsilon)
        )
    if algorithm.shares_model and (scenario.game.mu or scenario.game.ell or scenario.game.l_max):
        found.append("game.mu, game.ell and game.l_max have no effect: fedavg uses the constants of its own problem.")
    if not algorithm.shares_model:
        found.append(algorithm.step_size.doubt(model.learning.constants, model.stop.rounds, max(model.local_steps)))
    if model.learning.constants.mu is not None and model.learning.constants.mu <= 0 and not isinstance(model.game, PythonGame):
        found.append("This game is not strongly monotone. The error is the distance from the point where F(x) = 0.")
    if scenario.peers and scenario.server != ServerSpec():
        found.append("[server] has no effect: a [peers] run has no server.")
    if network.default_latency is not None and not network.routed:
        found.append("network.default_latency has no effect without a topology or links. Use players.latency.")
    if network.default_bandwidth and not network.routed and not network.rtt_matrix:
        found.append("network.default_bandwidth has no effect on a star. Use players.uplink and players.downlink.")
    if not network.kind.tcp and (unused := _packet_keys(model)):
        verb = "has" if len(unused) == 1 else "have"
        found.append(f'{", ".join(unused)} {verb} no effect on the ideal transport. Set network.transport = "packet".')
    if scenario.precision and not scenario.stop.epsilon:
        found.append("precision has no effect: it is that of the time to ε. Set stop.epsilon.")
    if model.deployment.currency and not model.deployment.prices:
        found.append("cost.currency has no effect without a price. Set cost.per_gb or cost.per_compute_hour.")
    found += _idle_factors(model)
    if model.training.sgd.refresh:
        found.append(unpriced_gradient(model))
    found += [model.goal_warning.text if model.goal_warning else None, _coarse_compression(model)]
    if model.random and model.trials == 1:
        found.append("One trial of a random scenario gives no interval. Raise trials.")
    if isinstance(model.deployment.core, RoutedCore):
        routes = dict.fromkeys((model.deployment.sites[b], model.deployment.sites[a]) for a, b in model.deployment.first.pairs)
        found += [doubt for route in routes if (doubt := model.deployment.core.backbone.doubts(*route))][:3]
    return list(filter(None, [*found, model.learning.search_warning]))


def unpriced_gradient(model: Model) -> str | None:
    """For a method that takes full gradients."""
    if model.game.stochastic and not model.game.exact_cost:
        return "An exact gradient is charged as one step time. If it takes longer, give the game `exact_cost`."
    return None


def _idle_factors(model: Model) -> list[str]:
    scale, layout, found = model.scenario.scale, model.layout, []
    if not scale.in_force or model.deployment.events:
        return []
    if scale.bandwidth != 1 and min(layout.rates) == inf:
        found.append("scale.bandwidth has no effect: every rate is unlimited. Set players.uplink, for one.")
    if scale.latency not in (0, 1) and not any(node.latency.value or node.site for node in layout.nodes):
        found.append("scale.latency has no effect: every latency is 0. Set players.latency.")
    return found


def queue_keys(model: Model) -> list[str]:
    """Those that the scenario sets."""
    scenario = model.scenario
    keys = [f"players.{key}" for key in QUEUES if key not in model.deployment.fleet.defaulted]
    keys += [f"{name}.{key}" for name, host in model.deployment.hosts.items() for key in QUEUES if getattr(host, key)]
    if any(link.queue for link in scenario.network.links or ()):
        keys.append("network.links.queue")
    elif isinstance(model.deployment.core, RoutedCore) and any(edge.queue for edge in model.deployment.core.backbone.topology.edges):
        keys.append("network.topology's queue")
    return keys


def _packet_keys(model: Model) -> list[str]:
    network = model.scenario.network
    switched_on = (key for key in SWITCHES if key in network.model_fields_set and getattr(network, key))
    return queue_keys(model) + [f"network.{key}" for key in switched_on]


def _coarse_compression(model: Model) -> str | None:
    """On few coordinates, rounding and headers outweigh what a compressor keeps."""
    compressor = model.scenario.compression
    if compressor.exact:
        return None
    for dim, size in dict.fromkeys(zip(model.game.dims, (s.value for s in model.deployment.first.action_sizes), strict=True)):
        stood_for = max(round(size / VALUE_BYTES), 1)
        charged, fair = (compressor.size(count) / (VALUE_BYTES * count) for count in (dim, stood_for))
        said = f"On {counted(dim, 'coordinate')}, a compressed action is {short(100 * charged)}% of its whole size"
        if charged > 1.5 * fair:
            return f"{said}. A model as large as action_size would shrink to {short(100 * fair)}%. Raise game.dim."
        if charged >= 1:
            return f"{said}, so nothing is saved. Compress harder, or raise game.dim."
    return None
