"""`upgrades`: which rates, latencies and step times are worth bettering, alone or together."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.progress import Show, quiet, reporting
from mpfl_sim.results import Result
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario.loading import Source, merge, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.packet_check import checked_sides
from mpfl_sim.studies.contest import require_epsilon
from mpfl_sim.studies.curves import Resampled
from mpfl_sim.studies.stopwatch import Reading, Stopwatch
from mpfl_sim.studies.upgrades import candidates
from mpfl_sim.studies.upgrades.critical_path import CriticalPath
from mpfl_sim.studies.upgrades.parameters import Parameter, Upgraded, label
from mpfl_sim.studies.upgrades.result import COLUMNS, GAIN, Upgrades

MOST_FACTOR = 1e6
_MOST_TRIES, _SMALL_SET = 36, 4
_Set = frozenset[Parameter]


def upgrades(
    scenario: Source, *, factor: float = 2.0, overrides: Mapping[str, Any] | None = None, progress: Show = quiet
) -> Upgrades:
    """Rank the changes that better one rate, latency or step time by `factor`, and the sets that beat their parts."""
    if not isinstance(factor, Real) or not 1 < factor <= MOST_FACTOR:
        raise InputError(f"{quoted(factor)} betters nothing. Give a number above 1, up to a million.", "factor")
    given = Model.of(read(scenario, merge(overrides or {}, {"output": None})))
    require_epsilon(given.scenario, "upgrades")
    watch = Stopwatch(progress)
    watch.start(given)
    base = watch.read(given, "The scenario as it stands")
    reference = watch.in_full(base, "The scenario as it stands")
    winner, rows, warnings = reference, [], reference.warnings + watch.warnings
    if 0 < base.time < math.inf and (listed := (tries := _Tries(watch, base, reference, factor, progress)).listed()):
        rows = [tries.rows[parameters] for parameters in listed]
        winner = watch.in_full(tries.readings[listed[0]], "Confirming the best")
        warnings += [f"With the best upgrade: {text}" for text in winner.warnings if text not in warnings]
    figures = ("outcome", "advice", "time_to_epsilon_s", "time_to_epsilon_ci_s", "time_split", "epsilon", "error")
    summary = {
        **header("upgrades", reference.name),
        "factor": float(factor),
        "upgrades": rows,
        **{key: reference.summary[key] for key in (*figures, "target", "seed", "trials")},
        "runs": watch.runs,
        **checked_sides(winner.summary, reference.summary),
        "warnings": warnings,
    }
    summary["assumptions"] += ["The step size is the one tuned for the scenario as it stands."] * given.learning.searched
    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
    table["changes"] = ["; ".join(row["changes"]) for row in rows]
    return Upgrades(strict(summary), reference.scenario, table)


class _Tries:
    """The upgrades that were run, each as a row of the result."""

    def __init__(self, watch: Stopwatch, base: Reading, reference: Result, factor: float, show: Show) -> None:
        self._watch, self._base, self._before, self._factor = watch, base, Resampled(reference), factor
        self.rows: dict[_Set, dict[str, Any]] = {}
        self.readings: dict[_Set, Reading] = {}
        model = base.model
        cycles = CriticalPath(model, base.time, factor, reporting(show, "Following the critical path")).cycles
        watch.runs += 1
        groups = candidates.equal_players(model, cycles)
        self._equals = {player: len(group) for group in groups for player in group}
        singles = [frozenset([parameter]) for parameter in candidates.singles(model, cycles, groups)]
        for parameters in singles + candidates.sets(model, cycles, groups, factor):
            self._try(parameters)
        # A small set may hold a change that adds nothing.
        while len(self.rows) < _MOST_TRIES and (part := next(self._untried_parts(), None)):
            self._try(part)

    def _untried_parts(self) -> Iterator[_Set]:
        small = (parameters for parameters in self.listed() if 1 < len(parameters) <= _SMALL_SET)
        return (
            part
            for parameters in small
            for parameter in sorted(parameters)
            if (part := parameters - {parameter}) not in self.rows
        )

    def _try(self, parameters: _Set) -> None:
        model, time, interval = self._base.model, self._base.time, None
        name, player = label(parameters, model), min(parameters).player(model) if len(parameters) == 1 else None
        reading = self._watch.read(
            Upgraded(model, parameters, self._factor), f"Upgrade {len(self.rows) + 1}, {name[:40]}"
        )
        if reading.result is not None and model.random:
            _, interval = self._before.ratio_to(Resampled(reading.result), "time_to_epsilon_s")
        self.rows[parameters] = {
            "label": name,
            "changes": [key for parameter in sorted(parameters) for key in parameter.keys(model)],
            "count": len(parameters),
            "speedup": time / reading.time if 0 < reading.time < math.inf else None,
            **dict(zip(("speedup_ci_low", "speedup_ci_high"), interval or (None, None), strict=True)),
            "time_to_epsilon_s": reading.time if reading.time < math.inf else None,
            "outcome": reading.outcome,
            "equal_players": 1 if player is None else self._equals[player],
        }
        self.readings[parameters] = reading if self.listed()[:1] == [parameters] else replace(reading, result=None)

    def listed(self) -> list[_Set]:
        """The singles, and the sets that beat all their parts, best first."""
        speedups = {parameters: row["speedup"] or 0.0 for parameters, row in self.rows.items()}

        def beats_its_parts(whole: _Set) -> bool:
            return speedups[whole] > GAIN * max([1.0, *(gain for part, gain in speedups.items() if part < whole)])

        kept = (parameters for parameters in speedups if len(parameters) == 1 or beats_its_parts(parameters))
        return sorted(kept, key=lambda parameters: (-round(speedups[parameters], 6), len(parameters)))
