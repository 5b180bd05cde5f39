"""A model in plain data: its game and method, how each file was read, and every default that filled a gap."""

from collections.abc import Iterator
from itertools import product
from math import inf
from typing import Any

from mpfl_sim.base.errors import counted, name_link, name_players
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.units import BitRate, Seconds
from mpfl_sim.inputs.player_table import read_player_table
from mpfl_sim.network.layout import MatrixCore, RoutedCore
from mpfl_sim.network.linux import QUEUE_PACKETS
from mpfl_sim.protocols.comings import Availability
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.peers import match_nodes
from mpfl_sim.scenario.players import DEFAULTS, TraceSpec


def describe_game(model: Model) -> dict[str, Any]:
    constants, sgd = model.learning.constants, model.training.sgd
    return {
        "kind": getattr(model.scenario.game, "kind", None),
        "players": model.game.players,
        "dimension": len(model.game.start),
        "mu": constants.mu,
        "ell": constants.ell,
        "l_max": constants.l_max,
        "sigma2": None if model.game.stochastic else model.game.variance(sgd.batch, sgd.noise_std),
    }


def describe_method(model: Model) -> dict[str, Any]:
    scenario, fixed = model.scenario, model.fixed_steps and len(set(model.local_steps)) == 1
    return {
        "epsilon": scenario.stop.epsilon,
        "error": model.training.measure.kind,
        "target": model.problem.target,
        "algorithm": getattr(scenario.algorithm, "kind", None),
        "own_method": model.learning.own_method,
        "extrapolation": model.training.sgd.extrapolation,
        "schedule": scenario.peers.protocol if scenario.peers else getattr(scenario.sync, "kind", None),
        "overlap": scenario.sync.overlaps,
        "regions": len(model.deployment.regions),
        "local_steps": model.local_steps[0] if fixed else None,
        "step_size": min(model.step_sizes),
        "step_size_max": max(model.step_sizes),
        "seed": scenario.seed,
        "trials": model.stop.trials,
        "draws": model.draws,
        "random": model.random,
        "own_timelines": model.own_timelines,
    }


def file_notes(model: Model) -> dict[str, list[str]]:
    core, table = model.deployment.core, model.scenario.players.file
    notes = {name: list(own) for name, own in model.learning.given.file_notes.items()}
    if isinstance(core, RoutedCore) and core.backbone.topology.notes:
        notes[core.backbone.topology.name] = list(core.backbone.topology.notes)
    if isinstance(core, MatrixCore):
        notes[core.matrix.name] = list(core.matrix.notes)
    if table:
        notes[table.name] = list(read_player_table(table, model.scenario.players.naming).notes)
    if model.scenario.peers and isinstance(graph := model.scenario.peers.graph, InputFile):
        notes.setdefault(graph.name, []).append(
            match_nodes(graph, model.scenario.peers.naming, model.deployment.labels)[1]
        )
    for event in model.scenario.events:
        if isinstance(event, Availability):
            notes[event.file.name] = list(event.spells(model.deployment.first).notes)
    for link in ("uplink", "downlink"):
        for value in model.deployment.fleet.values[link]:
            if isinstance(value, TraceSpec):
                known, own = notes.setdefault(value.trace.name, []), value.reading(link).trace.notes
                known += [note for note in own if note not in known]
    return notes


def assumptions(model: Model) -> list[str]:
    return list(_assumptions(model))


def _assumptions(model: Model) -> Iterator[str]:
    scenario, core, layout = model.scenario, model.deployment.core, model.layout
    # These go by the value, so that a saved scenario, which spells its defaults out, gives the same list.
    for key, default in DEFAULTS.items():
        values, ordinary = model.deployment.fleet.values[key], model.deployment.fleet.ordinary(key)
        if default in values and all(value == default for value in ordinary):
            others = [player for player, value in enumerate(values) if value != default]
            but = f", but for {name_players(others)}" if others else ""
            yield f"players.{key} is {default}, the default{but}."
    if "action_size" in model.deployment.fleet.defaulted:
        yield "players.action_size is 8 bytes a coordinate, the default."
    for key, blanks in model.deployment.fleet.filled.items():
        yield f"The player table leaves {key} blank for {blanks}, so players.{key} or the profile fills it."
    for (name, host), key in product(model.deployment.hosts.items(), ("uplink", "downlink")):
        if getattr(host, key) == inf:
            yield f"{name}.{key} is unlimited, the default."
    for key, factor in scenario.scale.in_force.items():
        yield f"scale.{key} multiplies every {key.replace('_', ' ')} by {factor:g}, wherever it is given."
    yield from _tcp_assumptions(model)
    if model.learning.own_method and model.game.stochastic and model.game.has_exact and not model.game.exact_cost:
        yield "The game has no `exact_cost`, so a full gradient takes one step time."
    if model.deployment.fleet.random:
        yield "Random values are shown as drawn for trial 0, or as medians where they are drawn for each use."
    if isinstance(core, MatrixCore) and not scenario.network.default_bandwidth:
        yield "A matrix gives no bandwidth and network.default_bandwidth is not set, so only access links limit rates."
    if isinstance(core, RoutedCore):
        used = {
            layout.backbone_link(link) for pair in model.deployment.first.pairs for link in layout.links(*pair)[1:-1]
        }
        for out, back in (core.backbone.both_ways(number) for number in sorted(used)):
            for key in dict.fromkeys(out.assumed + back.assumed):
                link = out if key in out.assumed else back
                value = Seconds(link.latency_s or 0) if "latency" in key else BitRate(link.bandwidth_bps or 0)
                yield f"{key} fills a gap in {name_link(link.source, link.target)}, which comes to {value}."


def _tcp_assumptions(model: Model) -> Iterator[str]:
    network = model.scenario.network
    if not network.kind.tcp:
        return
    between = f"{counted(network.streams, 'connection')} between two nodes, open at time 0"
    yield f"Messages go by stock Linux's TCP with {network.control.title}, on {between}."
    if model.layout.restarts:
        yield "network.restart_after_idle is true, the default: an idle connection's window decays, as in stock Linux."
    if network.window is None:
        yield "network.window is what stock Linux's 4 MiB send buffer lets through, the default."
    if network.kind.packets or network.packet_check:
        yield (
            "Unless its queue is given, an uplink is its host's own interface and drops nothing, "
            f"and any other link queues {QUEUE_PACKETS:,} packets."
        )
    else:
        yield "There is no packet check, as network.packet_check is false. TCP's formula alone has no queues."
