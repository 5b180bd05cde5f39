"""`calibrate`: the latencies, rates and step times that explain the log of a pilot run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import InputError, name_players
from mpfl_sim.base.files import InputFile, expanded
from mpfl_sim.base.notes import warning_keys
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.base.units import BitRate
from mpfl_sim.inputs.naming import NamesColumns
from mpfl_sim.inputs.pilot_log import read_pilot_log
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import Source, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.scenario.warnings import network_warnings
from mpfl_sim.studies.calibrate import warnings
from mpfl_sim.studies.calibrate.connections import logged_control
from mpfl_sim.studies.calibrate.evidence import unfilled, weigh, worth_fitting
from mpfl_sim.studies.calibrate.fit import KEYS, LATENCY, Effort, Fit
from mpfl_sim.studies.calibrate.pilot import DIRECTIONS, Pilot
from mpfl_sim.studies.calibrate.result import FITTED, Calibration
from mpfl_sim.studies.calibrate.rounds import Rounds
from mpfl_sim.studies.calibrate.server import LINKS, ServerFit, peaks, unbound
from mpfl_sim.studies.calibrate.settings import player_changes, player_settings, server_changes

_EXACT, _CLOSE = 1e-3, 0.01  # an error that leaves nothing to explain, and a mean one that leaves little
# A slow transfer is what a barrier waits for, so it stays unless no timeout could explain it.
_TOO_QUICK, _TOO_SLOW, _LONGEST_STALL_S = 4, 50, 10.0


def calibrate(
    scenario: Source,
    log: str | Path,
    *,
    columns: Mapping[str, str | int] | None = None,
    units: Mapping[str, str] | None = None,
    sheet: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: Show = quiet,
) -> Calibration:
    """Fit the players' links and machines, and the server's links, to a pilot's log, through the scenario's transport.

    `load(result.scenario.document())` is the fitted scenario. What the log cannot fix keeps the scenario's value.
    `columns`, `units` and `sheet` say how to read the log, as they do for a scenario's files.
    """
    naming = NamesColumns.parse({"columns": columns or {}, "units": units or {}, "sheet": sheet}).naming
    model = Model.of(read(scenario, overrides or {}))
    _refuse_unfit(model.scenario)
    logged = read_pilot_log(InputFile.read(expanded(log)), naming)
    control, control_warnings = logged_control(logged, model.scenario.network)
    scenario = override(model.scenario, control)
    # The job may use other streams than its pilot did.
    streams = {"network.streams": logged.streams} if logged.streams and scenario.network.kind.tcp else {}
    if control or streams:
        model = Model.of(override(scenario, streams))

    fit, errors = _fit_links(model, Pilot(logged, model), Effort(model.game.players, progress))
    pilot, best, exact = fit.pilot, _means(errors), np.nanmax(abs(errors), initial=0) <= _EXACT
    spreads, _ = weigh(fit, fit.errors(fit.values))
    conditional = _free_the_determined(fit, errors, np.isfinite(spreads))
    final = _means(fit.checked_errors())
    errors = np.log(fit.seconds(fit.server, True) / pilot.seconds)
    rounds = Rounds(fit, errors)
    scatter = rounds.scatter()
    round_error, by_round = rounds.error(scatter), rounds.table(scatter)

    settings, server = player_settings(fit, scatter), server_changes(fit, model)
    names = {"name": dict(enumerate(pilot.names))}
    fitted = Model.of(override(scenario, player_changes(names | settings, model) | server))
    players, host = _players(fitted, pilot, _means(errors)), fitted.scenario.server
    unknown = {key: [player for player in range(pilot.players) if player not in settings[key]] for key in FITTED}
    resting = {key: np.flatnonzero(conditional[:, place]).tolist() for place, key in enumerate(KEYS)}
    hidden = list(fit.stand_ins(fit.server))
    summary = {
        **header("calibrate", scenario.name),
        "round_error": round_error,
        "whole_rounds": len(by_round),
        "rounds_logged_s": by_round["logged_s"].sum(),
        "rounds_fitted_s": by_round["fitted_s"].sum(),
        "players": players.to_dict("records"),
        "server": {f"{link}_bps": None if np.isinf(rate := getattr(host, link)) else rate for link in LINKS[::-1]}
        | {f"{link}_queue": getattr(host, f"{link}_queue") for link in LINKS[::-1]},
        "server_fitted": list(server),
        "fit_error": np.nanmean(abs(np.expm1(errors))) if np.isfinite(errors).any() else None,
        "undetermined": [f"players.{key}[{player}]" for key, own in unknown.items() for player in own],
        "conditional": [f"players.{key}[{player}]" for key, own in resting.items() for player in own]
        + [f"players.uplink[{player}]" for player in hidden],
        "scattered": [f"players.{KEYS[key]}[{player}]" for key, player in sorted(scatter)],
        "assumed_columns": pilot.assumed,
        "log": pilot.name,
        "rows": len(pilot.rows),
        "transfers": np.isfinite(errors).sum(),
        "transport": scenario.network.transport,
        "congestion_control": scenario.network.congestion_control if scenario.network.kind.tcp else None,
        "assumptions": list(_assumptions(model, pilot, server)),
        **warning_keys(
            [
                *warnings.poor_rounds(round_error, by_round),
                *pilot.warnings,
                *control_warnings,
                *warnings.gaps(pilot, unknown, resting),
                *warnings.stand_ins(hidden),
                *warnings.rough(spreads),
                *warnings.unfilled(unfilled(fit)),
                *([warnings.CROWDED] if not exact and not pilot.takes_turns and fit.crowded() else []),
                *warnings.misfits(model, best, final, scatter),
                *warnings.server_replaced(model.scenario.server, host),
                *warnings.overheads(model, pilot),
                *warnings.flattened(model, settings),
                *network_warnings(model),
            ]
        ),
    }
    beside = _beside(pilot, errors)
    return Calibration(strict(summary), SavedScenario.to_edit(fitted), players, beside, by_round)


def _refuse_unfit(scenario: Scenario) -> None:
    for key in (key for key in ("peers", "regions") if getattr(scenario, key)):
        problem = f"a log's transfers are to and from one server. Calibrate without this, as with --set {key}=."
        raise InputError(problem, key, scenario._source)
    if scenario.scale.in_force.keys() - {"action_size"}:
        problem = "a log shows the network as it is. Calibrate with --set scale=, and scale the result."
        raise InputError(problem, "scale", scenario._source)


def _fit_links(model: Model, pilot: Pilot, effort: Effort) -> tuple[Fit, np.ndarray]:
    """The players' links come first, from their own turns. What they lose together is then put down to the server's."""
    crowds, plain = bool(pilot.in_crowd.any()), None
    if not (crowds and pilot.complete):
        fit, errors = plain = _fit_players(model, pilot, effort, in_turn=False)
        if not crowds or np.nanmean(abs(errors[fit.pilot.large])) < _CLOSE:
            return plain
    fit, errors = _fit_players(model, pilot, effort, in_turn=True)
    full = ServerFit(fit, model.scenario.server).run()
    if plain and fit.server == plain[0].server:
        return plain
    fit.used[~full] = True
    return fit, fit.polish()


def _fit_players(model: Model, pilot: Pilot, effort: Effort, in_turn: bool) -> tuple[Fit, np.ndarray]:
    def fitted(pilot: Pilot) -> tuple[Fit, np.ndarray]:
        fit = Fit(model, pilot, unbound(model.layout.nodes[-1], pilot), effort, in_turn)
        return fit, fit.run()

    fit, errors = fitted(pilot)
    # A log does not say whether it is of one run or of one for each size, which matters to TCP's windows.
    miss, unknown = np.nansum(abs(errors)), model.scenario.network.kind.tcp and not pilot.complete
    if unknown and effort.spare and miss > _EXACT * np.isfinite(errors).sum():
        joined = pilot.as_joined()
        if len(joined.rounds) > len(pilot.rounds) and np.nansum(abs((rival := fitted(joined))[1])) < miss / 2:
            fit, errors = rival
    return fitted(fit.pilot) if _drop_strays(fit) else (fit, errors)


def _drop_strays(fit: Fit) -> bool:
    pilot = fit.pilot
    slowdowns = pilot.seconds / fit.seconds(fit.server, False)
    # While the server's links are unknown, a crowd's pace says little of one player's.
    crowd = np.where(pilot.in_crowd, pilot.players, 1)
    slow = (slowdowns > _TOO_SLOW * crowd) & (pilot.seconds > _LONGEST_STALL_S)
    strays = slow | (slowdowns * crowd < 1 / _TOO_QUICK)
    if not 0 < strays.sum() < 0.25 * np.isfinite(slowdowns).sum():
        return False
    fault = f"A transfer over {_TOO_QUICK} times as quick as the fit, or {_TOO_SLOW} times as slow,"
    pilot.leave_out(fault, pilot.lines[strays.any(axis=0)])
    pilot.seconds[strays] = np.nan
    return True


def _means(errors: np.ndarray) -> np.ndarray:
    """Each player's mean relative error."""
    return np.ma.masked_invalid(abs(np.expm1(errors))).mean(axis=(0, 1)).filled(np.nan)


def _free_the_determined(fit: Fit, errors: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Leave free only what the log fixes, or would fix given the scenario's other values. Returns the latter."""
    conditional = worth_fitting(fit) & fit.free & ~fixed & ~fixed[:, [LATENCY]]
    if (resting := conditional.any(axis=1)).any():
        fit.free[resting] = (fixed | conditional)[resting]
        before, again = fit.values.copy(), fit.run()
        conditional &= weigh(fit, again)[1]
        # Where the scenario's value cannot be true, nothing can rest on it.
        worse = _means(again) > _means(errors) + warnings.CONTRARY
        fit.values[worse], conditional[worse] = before[worse], False
    fit.free = fixed | conditional
    return conditional


def _players(fitted: Model, pilot: Pilot, errors: np.ndarray) -> pd.DataFrame:
    """As in the fitted scenario. With scatter, a link is given by its median and a machine by its mean."""
    rows, setup, labels = [], fitted.deployment.first, fitted.deployment.labels
    for player, (steps, overheads, *_) in enumerate(pilot.machines):
        node, name = fitted.layout.nodes[player], labels["name"][player] or labels["site"][player]
        step_time, overhead = setup.step_times[player], setup.overheads[player]
        rows.append(
            {"player": player, "name": name or f"player {player}", "latency_s": node.latency.value}
            | {"uplink_bps": 8 * node.uplink.value, "downlink_bps": 8 * node.downlink.value}
            | {"step_time_s": steps.mean() if len(steps) and step_time.draws else step_time.value}
            | {"step_time_std_s": steps.std() if len(steps) else np.nan}
            | {"overhead_s": overheads.mean() if len(overheads) and overhead.draws else overhead.value}
            | {"fit_error": errors[player]}
        )
    return pd.DataFrame(rows).replace(np.inf, np.nan)


def _beside(pilot: Pilot, errors: np.ndarray) -> pd.DataFrame:
    """Each logged time that the fit used, beside what the fitted scenario gives for it."""
    way, round, player = spots = np.nonzero(np.isfinite(errors))
    transfers = pd.DataFrame(
        {"line": pilot.lines[round, player].astype(int), "round": pilot.rounds[round], "player": player}
        | {"kind": np.array(DIRECTIONS)[way], "bytes": pilot.sizes[spots], "logged_s": pilot.seconds[spots]}
        | {"fitted_s": pilot.seconds[spots] * np.exp(errors[spots])}
    )
    rows = pilot.rows[pilot.rows["round"].isin(pilot.rounds)].dropna(subset="compute_s")
    expected = rows["usual_s"]
    computing = rows[["line", "round", "player"]].assign(kind="compute", logged_s=rows["compute_s"], fitted_s=expected)
    table = pd.concat([part for part in (transfers, computing) if len(part)] or [transfers])
    return table.reindex(columns=transfers.columns).sort_values(["line", "kind"], ignore_index=True)


def _assumptions(model: Model, pilot: Pilot, server: Mapping[str, Any]) -> Iterator[str]:
    yield "The pilot ran under a barrier: each round's downloads set out together, and an upload follows its computing."
    yield (
        f"The server's latency, the map and the {model.scenario.network.transport} transport are the scenario's. "
        "A player's latency is what is left after theirs."
    )
    for link, peak in zip(LINKS, peaks(pilot), strict=True):
        if peak and server.get(f"server.{link}", "unlimited") == "unlimited":
            yield f"The log does not fix the server's {link}. It carried {BitRate(8 * peak).human()} at least."
    if pilot.names:
        yield "The players have the log's names, in alphabetical order."
    if warmed := [player for player, machine in enumerate(pilot.machines) if machine.warmed]:
        yield f"The first update of {name_players(warmed)} was slow, and is left out as warming up."
    if included := [player for player, machine in enumerate(pilot.machines) if machine.included]:
        yield f"The compute times of {name_players(included)} include the scenario's overhead."
    if pilot.joined:
        yield "The log joins several runs, with new connections wherever the sizes change: that fits best."
    if model.scenario.events:
        yield "The scenario's events did not happen during the pilot."
    if (played := len(set(pilot.rounds))) < (logged := pilot.rows["round"].nunique()):
        yield f"The links are fitted on {played:,} of the {logged:,} rounds, spread over their sizes."
