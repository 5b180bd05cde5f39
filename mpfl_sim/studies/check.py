"""What `check` shows: every resolved value and assumption, without running."""

from collections.abc import Iterator
from math import inf
from typing import Any

from mpfl_sim.base.notes import warning_keys
from mpfl_sim.evaluation.forecast_step import with_forecast_step
from mpfl_sim.network.layout import Layout
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.peers import describe_graph
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.scenario.warnings import scenario_warnings
from mpfl_sim.simulation.description import assumptions, describe_game, describe_method, file_notes
from mpfl_sim.simulation.forecasting import TOO_NOISY, describe_forecast, forewarnings, obstacle, predict
from mpfl_sim.simulation.packet_length import length_warnings


def inspect(model: Model) -> dict[str, Any]:
    model = with_forecast_step(model)
    no_forecast = obstacle(model) or ("the step has yet to be searched for" if model.learning.searched else None)
    prediction = None if no_forecast else predict(model)
    report = {
        **header("check", model.scenario.name),
        **describe_method(model),
        "rounds": model.stop.rounds,
        "game": describe_game(model),
        "players": list(_players(model)),
        "regional_servers": list(_regions(model)),
        "graph": describe_graph(model.deployment.first.neighbours) if model.deployment.first.neighbours else None,
        "files": file_notes(model),
        "assumptions": assumptions(model),
        "forecast": prediction and describe_forecast(model, prediction),
        "no_forecast": None if prediction else no_forecast or TOO_NOISY,
        **warning_keys([*scenario_warnings(model), *forewarnings(model, prediction), *length_warnings(model)]),
        "scenario": SavedScenario.of(model).text,
    }
    return strict(report)


def _players(model: Model) -> Iterator[dict[str, Any]]:
    """Each player's route to its server or, without one, to its farthest neighbour."""
    machines, rates = model.deployment.first, model.layout.rates
    for player in range(model.game.players):
        others = machines.neighbours[player] or [player] if machines.neighbours else [machines.parents[player]]
        yield {
            "player": player,
            "name": model.deployment.fleet.values["name"][player],
            "local_steps": model.local_steps[player],
            "step_time_s": machines.step_times[player].value,
            "overhead_s": machines.overheads[player].value,
            "bytes_action": machines.action_sizes[player].value,
            **_connection(machines.layout, rates, player, others),
        }


def _regions(model: Model) -> Iterator[dict[str, Any]]:
    layout = model.layout
    for region in model.deployment.regions:
        own = {"name": layout.node_name(region.node), "players": list(region.players), "rounds": region.rounds}
        yield own | _connection(layout, layout.rates, region.node, [model.game.players])


def _connection(layout: Layout, rates: list[float], start: int, others: list[int]) -> dict[str, Any]:
    """To the farthest of the others."""
    round_trip, other = max((layout.latency(start, to) + layout.latency(to, start), to) for to in others)
    out, node = layout.links(start, other), layout.nodes[start]
    narrowest = min([*out, *layout.links(other, start)], key=lambda link: rates[link])
    sites = [layout.ends(link)[1] for link in out[1:-1]]
    return {
        "latency_s": node.latency.value,
        "uplink_bps": 8 * node.uplink.value,
        "downlink_bps": 8 * node.downlink.value,
        "to": layout.node_name(other),
        "route": [node.site, *sites] if node.site else [],
        "round_trip_s": round_trip,
        "bottleneck": layout.link_name(narrowest) if rates[narrowest] < inf else None,
        "bottleneck_bps": 8 * rates[narrowest],
    }
