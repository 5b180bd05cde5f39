"""The axes of the grid, and the real values that a point's factors stand for."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.units import BitRate, Bytes, Quantity, Seconds
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.warnings import idle_factors
from mpfl_sim.spec import to_document

# On the scenario's own factor. Links differ far more between deployments than machines do.
_FACTORS = {"latency": (0.1, 0.3, 1, 3), "bandwidth": (0.1, 0.3, 1, 10), "step_time": (0.1, 0.3, 1, 3)}
# For each factor: its name for people, its unit, and the columns that hold the least and the greatest value.
SCALES: dict[str, tuple[str, type[Quantity], tuple[str, str]]] = {
    "scale.latency": ("Latency, one way", Seconds, ("latency_low_s", "latency_high_s")),
    "scale.bandwidth": ("Bandwidth", BitRate, ("bandwidth_low_bps", "bandwidth_high_bps")),
    "scale.step_time": ("Time for a step", Seconds, ("step_time_low_s", "step_time_high_s")),
    "scale.action_size": ("Size of an action", Bytes, ("bytes_action_low", "bytes_action_high")),
}


def default_grid(scenario: Scenario) -> dict[str, list[float]]:
    """Around the scenario as it stands. A factor of 0 has no multiples, so it takes the place of the least."""
    grid = {}
    for key, factors in _FACTORS.items():
        own = getattr(scenario.scale, key)
        values = [own if factor == 1 else float(f"{own * factor:.6g}") for factor in factors]
        grid[f"scale.{key}"] = values if own else [0.0, *map(float, factors[1:])]
    return grid


def own_places(scenario: Scenario, grid: Mapping[str, list[Any]]) -> list[int]:
    """On each axis, the place of the value that the scenario has itself, or else of the middle one."""

    def resolved(changes: dict[str, Any]) -> Any:
        with suppress(InputError):
            return to_document(override(scenario, changes), lambda file: file.digest)
        return None

    own = resolved({})
    return [
        next((place for place, value in enumerate(values) if resolved({key: value}) == own), (len(values) - 1) // 2)
        for key, values in grid.items()
    ]


def real_values(model: Model) -> dict[str, float]:
    """The typical values before any event. The bandwidth is that of every limited link that a message crosses."""
    setup, layout, rates = model.deployment.first, model.layout, model.layout.rates
    ways = [way for pair in setup.pairs for way in (pair, pair[::-1])]
    values = (
        [layout.latency(*way) for way in ways] or [0.0],
        [8 * rates[link] for way in ways for link in layout.links(*way) if rates[link] < math.inf] or [math.inf],
        [time.value for time in setup.step_times],
        [size.value for size in setup.action_sizes],
    )
    ranges = zip(SCALES.values(), values, strict=True)
    return {name: end(own) for (*_, names), own in ranges for name, end in zip(names, (min, max), strict=True)}


def without_idle_factors(model: Model) -> Model:
    """A factor on unlimited rates, or on no latency, changes nothing. Without it, such points are computed once."""
    changes = {f"scale.{key}": 1.0 for key in idle_factors(model)}
    return Model.of(override(model.scenario, changes)) if changes else model


def real_text(key: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """`10 to 60 ms`, for a factor's key, over the variants of a point."""
    _, unit, names = SCALES[key]
    values = [row[name] for row in rows for name in names if row[name] is not None]  # a table has no infinity
    low, high = (unit(end(values, default=math.inf)).human() for end in (min, max))
    if low == high:
        return low
    return f"{low.split()[0] if low.split()[1:] == high.split()[1:] == low.split()[-1:] else low} to {high}"
