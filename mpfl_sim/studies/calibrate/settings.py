"""What was fitted, as a scenario takes it."""

from typing import Any

import numpy as np

from mpfl_sim.base.units import BitRate, Seconds
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.calibrate.fit import KEYS, LATENCY, Fit
from mpfl_sim.studies.calibrate.rounds import Scatter
from mpfl_sim.studies.calibrate.server import LINKS, queues_of, rates_of

Settings = dict[str, dict[int, Any]]  # by key and player
_SCATTER = 0.02  # of a sample, from which it is kept as a distribution
_MOST_VALUES = 100  # in that distribution


def _written(kind: type[Seconds | BitRate], value: float) -> str:
    return str(kind(f"{value if value > 1e-12 else 0:.4g}"))


def _sampled(seconds: np.ndarray, bits: float | None = None) -> Any:
    """Those times, or else the rates at which so many bits take them."""

    def written(time: float) -> str:
        return _written(Seconds, time) if bits is None else _written(BitRate, bits / time)

    if seconds.std() <= _SCATTER * seconds.mean():
        return written(seconds.mean())
    if len(seconds) > _MOST_VALUES:  # the means of equal slices keep the mean, and most of the tail
        seconds = np.sort(seconds).repeat(_MOST_VALUES).reshape(_MOST_VALUES, -1).mean(axis=1)
    return {"distribution": "empirical", "values": list(map(written, np.sort(seconds))), "per": "use"}


def player_settings(fit: Fit, scatter: Scatter) -> Settings:
    settings: Settings = {key: {} for key in ("latency", *KEYS, "step_time", "overhead")}
    rates = fit.rates(fit.values)
    for player, key in np.argwhere(fit.free).tolist():
        factors = scatter.get((key, player), np.ones(1))
        own = (factors * fit.values[player, key],) if key == LATENCY else (factors, 8 * rates[player, key])
        settings[KEYS[key]][player] = _sampled(*own)
    for player, rate in fit.stand_ins(fit.server).items():
        settings["uplink"][player] = _written(BitRate, 8 * rate)
    for player, machine in enumerate(fit.pilot.machines):
        for name, sample in (("step_time", machine.step_times), ("overhead", machine.overheads)):
            if len(sample):
                settings[name][player] = _sampled(sample)
    return settings


def player_changes(settings: Settings, model: Model) -> dict[str, Any]:
    """A plain list where that says all. One player's value also beats its cell in a table."""
    changes: dict[str, Any] = {}
    for key, own in settings.items():
        if len(own) == model.game.players and not model.scenario.players.file:
            changes[f"players.{key}"] = [own[player] for player in sorted(own)]
        else:
            changes |= {f"players.{key}[{player}]": value for player, value in own.items()}
    return changes


def server_changes(fit: Fit, model: Model) -> dict[str, Any]:
    given, changes = model.layout.nodes[model.game.players], dict[str, Any]()
    for link, old, new in zip(LINKS, rates_of(given), rates_of(fit.server), strict=True):
        if new != old:
            changes[f"server.{link}"] = _written(BitRate, 8 * new)
    for link, old, new in zip(LINKS, queues_of(given), queues_of(fit.server), strict=True):
        if new != old:
            changes[f"server.{link}_queue"] = new
    return dict(sorted(changes.items(), reverse=True))
