"""`mpfl-sim check`"""

from math import inf
from typing import Any

from mpfl_sim.base.errors import name_players
from mpfl_sim.base.units import BitRate, Bytes, Seconds, near_one, short
from mpfl_sim.cli.options import Reading, ScenarioName, Variant
from mpfl_sim.cli.terminal import say, show_table

_MOST_ROWS = 200
_CONNECTION = ("Up / down", "Round trip", "Bottleneck", "Route")


def check(
    scenario: ScenarioName,
    /,
    *,
    variant: Variant = None,
    options: Reading = Reading(),
) -> None:
    """Show every resolved value and assumption, and the forecast, without running."""
    loaded = options.read(scenario, variant)

    from mpfl_sim.results.folder import to_json
    from mpfl_sim.scenario.model import Model
    from mpfl_sim.studies.check import inspect

    report = inspect(Model.of(loaded))
    if options.as_json:
        print(to_json(report), end="")
        return
    say(f"{report['name']}: the scenario is valid.", "bold")
    for line in (*_overview(report), *(f"Warning: {warning}" for warning in report["warnings"])):
        say(line)
    _players(report["players"])
    if report["regional_servers"]:
        _regions(report["regional_servers"])
    files = [f"{name}: {note}" for name, notes in report["files"].items() for note in notes]
    sections = {
        "Files": files,
        "Assumptions": report["assumptions"],
        "Resolved scenario": report["scenario"].splitlines(),
    }
    for title, lines in sections.items():
        if lines:
            say()
            say(title, "bold")
            for line in lines:
                say(f"  {line}" if line else "")


def _overview(report: dict[str, Any]) -> list[str]:
    from mpfl_sim.results.text import design, graph_facts

    game, graph, forecast = report["game"], report["graph"], report["forecast"]
    symbols = {"mu": "μ", "ell": "ℓ", "l_max": "Lmax", "sigma2": "σ²"}
    constants = ", ".join(f"{symbol} = {game[key]:.6g}" for key, symbol in symbols.items() if game[key] is not None)
    step = "found by a search" if report["step_size"] is None else f"{report['step_size']:.6g}"
    trials = "until the answer is steady" if report["trials"] is None else f"{report['trials']:,}"
    lines = [
        f"Game: {game['kind']}, {game['players']:,} players, {game['dimension']:,} dimensions; {constants}.",
        f"Method: {report['algorithm']} ({design(report)}), step size {step}, trials {trials}.",
    ]
    if graph:
        lines.append(graph_facts(graph))
    if forecast is None:
        return [*lines, f"Forecast: none, as {report['no_forecast']}."]
    radius = near_one(forecast["spectral_radius"] or 0)
    facts = [f"{'stable' if forecast['stable'] else 'unstable'} (spectral radius {radius})"]
    if forecast["stable"]:
        facts.append(f"noise floor {short(forecast['noise_floor'])}")
    if forecast["rounds_to_epsilon"] is not None:
        over = ", more than stop.rounds allows" if forecast["rounds_to_epsilon"] > report["rounds"] else ""
        facts.append(f"{forecast['rounds_to_epsilon']:,} rounds to ε = {short(report['epsilon'])}{over}")
    return [*lines, f"Forecast: {', '.join(facts)}."]


def _connection(node: dict[str, Any]) -> list[str]:
    def rate(bps: float | None) -> str:
        return BitRate(bps or inf).human()

    return [
        f"{rate(node['uplink_bps'])} / {rate(node['downlink_bps'])}",
        str(Seconds(f"{node['round_trip_s']:.6g}")),
        f"{node['bottleneck']}, {rate(node['bottleneck_bps'])}" if node["bottleneck"] else "none",
        " → ".join([*node["route"], node["to"]]),
    ]


def _players(players: list[dict[str, Any]]) -> None:
    def row(player: dict[str, Any]) -> list[str]:
        overhead = f" + {Seconds(player['overhead_s']).human()}" if player["overhead_s"] else ""
        return [
            f"{player['player']} {player['name'] or ''}",
            f"{player['local_steps']:,} × {Seconds(player['step_time_s']).human()}{overhead}",
            Bytes(player["bytes_action"]).human(),
            *_connection(player),
        ]

    say()
    steps = "Steps + overhead" if any(player["overhead_s"] for player in players) else "Steps"
    show_table(["Player", steps, "Action", *_CONNECTION], map(row, players[:_MOST_ROWS]))
    if len(players) > _MOST_ROWS:
        say(f"... and {len(players) - _MOST_ROWS:,} more. --json lists them all.")


def _regions(regions: list[dict[str, Any]]) -> None:
    say()
    rows = ([each["name"], name_players(each["players"]), each["rounds"], *_connection(each)] for each in regions)
    show_table(["Regional server", "Serves", "Rounds", *_CONNECTION], rows)
