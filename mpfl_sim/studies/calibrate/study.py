"""`calibrate`: the latencies, rates and step times that explain the log of a pilot run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile, expanded
from mpfl_sim.base.notes import warning_keys
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.base.units import BitRate, Seconds
from mpfl_sim.inputs.naming import NamesColumns
from mpfl_sim.inputs.pilot_log import PilotLog, read_pilot_log
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import Source, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.scenario.warnings import network_warnings
from mpfl_sim.studies.calibrate import warnings
from mpfl_sim.studies.calibrate.evidence import weigh, worth_fitting
from mpfl_sim.studies.calibrate.fit import KEYS, LATENCY, Fit
from mpfl_sim.studies.calibrate.pilot import DIRECTIONS, Pilot
from mpfl_sim.studies.calibrate.result import Calibration

_EXACT = 1e-3  # an error that leaves nothing to explain
_STRAY = 4  # times off the fit
_SCATTER = 0.02  # of the step times, from which they are kept as a distribution
_MOST_VALUES = 100  # in that distribution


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
    """Fit each player's latency, rates and step time to a pilot's log, through the scenario's own transport.

    `load(result.scenario.document())` is the fitted scenario. What the log cannot fix keeps the scenario's value.
    `columns`, `units` and `sheet` say how to read the log, as they do for a scenario's files.
    """
    naming = NamesColumns.parse({"columns": columns or {}, "units": units or {}, "sheet": sheet}).naming
    model = Model.of(read(scenario, overrides or {}))
    _refuse_unfit(model.scenario)
    fit, errors = _first_fit(model, read_pilot_log(InputFile.read(expanded(log)), naming), progress)
    pilot = fit.pilot
    if (strays := abs(errors) > np.log(_STRAY)).any() and strays.sum() < 0.25 * np.isfinite(errors).sum():
        pilot.leave_out(f"A transfer over {_STRAY} times off the fit", pilot.lines[strays.any(axis=0)])
        pilot.seconds[strays] = np.nan
        errors = (fit := Fit(model, pilot, progress)).run()
    best, exact = _means(errors), np.nanmax(abs(errors), initial=0) <= _EXACT
    spreads, _ = weigh(fit, errors)
    conditional = _free_the_determined(fit, errors, np.isfinite(spreads))
    errors = fit.checked_errors()

    settings = _settings(fit)
    fitted = Model.of(override(model.scenario, _changes(settings, model)))
    players = _players(fitted, pilot, _means(errors))
    unknown = {key: [player for player in range(pilot.players) if player not in own] for key, own in settings.items()}
    resting = {key: np.flatnonzero(conditional[:, place]).tolist() for place, key in enumerate(KEYS)}
    summary = {
        **header("calibrate", model.scenario.name),
        "players": players.to_dict("records"),
        "fit_error": np.nanmean(abs(np.expm1(errors))) if np.isfinite(errors).any() else None,
        "undetermined": [f"players.{key}[{player}]" for key, own in unknown.items() for player in own],
        "conditional": [f"players.{key}[{player}]" for key, own in resting.items() for player in own],
        "log": pilot.name,
        "rows": len(pilot.rows),
        "transfers": np.isfinite(errors).sum(),
        "transport": model.scenario.network.transport,
        "assumptions": list(_assumptions(model, pilot)),
        **warning_keys(
            [
                *pilot.warnings,
                *warnings.gaps(pilot, unknown, resting),
                *warnings.rough(spreads),
                *([warnings.CROWDED] if not exact and not pilot.takes_turns and fit.crowded() else []),
                *warnings.misfits(model, best, _means(errors)),
                *warnings.flattened(model, settings),
                *network_warnings(model),
            ]
        ),
    }
    return Calibration(strict(summary), SavedScenario.to_edit(fitted), players, _beside(pilot, errors, players))


def _refuse_unfit(scenario: Scenario) -> None:
    for key in (key for key in ("peers", "regions") if getattr(scenario, key)):
        problem = f"a log's transfers are to and from one server. Calibrate without this, as with --set {key}=."
        raise InputError(problem, key, scenario._source)
    if scenario.scale.in_force.keys() - {"action_size"}:
        problem = "a log shows the network as it is. Calibrate with --set scale=, and scale the result."
        raise InputError(problem, "scale", scenario._source)


def _first_fit(model: Model, log: PilotLog, show: Show) -> tuple[Fit, np.ndarray]:
    """A log does not say whether it is of one run or of one for each size, which matters to TCP's windows."""
    errors = (fit := Fit(model, Pilot(log, model), show)).run()
    miss = np.nansum(abs(errors))
    if model.scenario.network.kind.tcp and miss > _EXACT * np.isfinite(errors).sum():
        rival = Fit(model, Pilot(log, model, joined=True), show)
        if len(rival.pilot.rounds) > len(fit.pilot.rounds) and np.nansum(abs(others := rival.run())) < miss / 2:
            return rival, others
    return fit, errors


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


def _written(kind: type[Seconds | BitRate], value: float) -> str:
    return str(kind(f"{value if value > 1e-12 else 0:.4g}"))


def _step_time(samples: np.ndarray) -> Any:
    if samples.std() <= _SCATTER * samples.mean():
        return _written(Seconds, samples.mean())
    if len(samples) > _MOST_VALUES:  # the means of equal slices keep the mean, and most of the tail
        samples = np.sort(samples).repeat(_MOST_VALUES).reshape(_MOST_VALUES, -1).mean(axis=1)
    return {"distribution": "empirical", "values": [_written(Seconds, s) for s in np.sort(samples)], "per": "use"}


def _settings(fit: Fit) -> dict[str, dict[int, Any]]:
    """By key and player, as a scenario takes them."""
    numbers, settings = np.column_stack([8 * fit.rates(fit.values), fit.values[:, LATENCY]]), {}
    for place in (LATENCY, *range(LATENCY)):
        kind, players = Seconds if place == LATENCY else BitRate, np.flatnonzero(fit.free[:, place]).tolist()
        settings[KEYS[place]] = {player: _written(kind, numbers[player, place]) for player in players}
    steps = {player: _step_time(samples) for player, samples in enumerate(fit.pilot.step_times) if len(samples)}
    return settings | {"step_time": steps}


def _changes(settings: dict[str, dict[int, Any]], model: Model) -> dict[str, Any]:
    """A plain list where that says all. One player's value also beats its cell in a table."""
    changes: dict[str, Any] = {}
    for key, own in settings.items():
        if len(own) == model.game.players and not model.scenario.players.file:
            changes[f"players.{key}"] = list(own.values())
        else:
            changes |= {f"players.{key}[{player}]": value for player, value in own.items()}
    return changes


def _players(fitted: Model, pilot: Pilot, errors: np.ndarray) -> pd.DataFrame:
    """As in the fitted scenario. A step time with scatter is given by its mean."""
    rows = []
    for player, (step_time, samples) in enumerate(
        zip(fitted.deployment.first.step_times, pilot.step_times, strict=True)
    ):
        node, name = (
            fitted.layout.nodes[player],
            fitted.deployment.labels["name"][player] or fitted.deployment.sites[player],
        )
        rows.append(
            {"player": player, "name": name or f"player {player}", "latency_s": node.latency.value}
            | {"uplink_bps": 8 * node.uplink.value, "downlink_bps": 8 * node.downlink.value}
            | {"step_time_s": samples.mean() if len(samples) and step_time.draws else step_time.value}
            | {"step_time_std_s": samples.std() if len(samples) else np.nan, "fit_error": errors[player]}
        )
    return pd.DataFrame(rows).replace(np.inf, np.nan)


def _beside(pilot: Pilot, errors: np.ndarray, players: pd.DataFrame) -> pd.DataFrame:
    """Each logged time that the fit used, beside what the fitted scenario gives for it."""
    way, round, player = spots = np.nonzero(np.isfinite(errors))
    transfers = pd.DataFrame(
        {"line": pilot.lines[round, player].astype(int), "round": pilot.rounds[round], "player": player}
        | {"kind": np.array(DIRECTIONS)[way], "bytes": pilot.sizes[spots], "logged_s": pilot.seconds[spots]}
        | {"fitted_s": pilot.seconds[spots] * np.exp(errors[spots])}
    )
    rows = pilot.rows[pilot.rows["round"].isin(pilot.rounds)].dropna(subset="compute_s")
    expected = rows["local_steps"] * rows["player"].map(players["step_time_s"])
    computing = rows[["line", "round", "player"]].assign(kind="compute", logged_s=rows["compute_s"], fitted_s=expected)
    table = pd.concat([part for part in (transfers, computing) if len(part)] or [transfers])
    return table.reindex(columns=transfers.columns).sort_values(["line", "kind"], ignore_index=True)


def _assumptions(model: Model, pilot: Pilot) -> Iterator[str]:
    yield "The pilot ran under a barrier: each round's downloads set out together, and an upload follows its computing."
    yield (
        f"The server's links, the map and the {model.scenario.network.transport} transport are the scenario's. "
        "A player's latency is what is left after theirs."
    )
    if pilot.joined:
        yield "The log joins several runs, with new connections wherever the sizes change: that fits best."
    if model.scenario.events:
        yield "The scenario's events did not happen during the pilot."
    if (played := len(set(pilot.rounds))) < (logged := pilot.rows["round"].nunique()):
        yield f"The links are fitted on {played:,} of the {logged:,} rounds, spread over their sizes."
