"""The result of `calibrate`."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from mpfl_sim.base.errors import counted, name_players
from mpfl_sim.results.stored import Stored

# Each key that is fitted, and its column.
FITTED = {"latency": "latency_s", "uplink": "uplink_bps", "downlink": "downlink_bps", "step_time": "step_time_s"}


def name_keys(players: Mapping[str, list[int]]) -> str:
    """`uplink and downlink of players 0, 1; latency of player 2`"""
    keys: dict[tuple[int, ...], list[str]] = {}
    for key, own in players.items():
        keys.setdefault(tuple(own), []).append(key)
    return "; ".join(f"{' and '.join(names)} of {name_players(own)}" for own, names in keys.items() if own)


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Stored):
    """`scenario` is the fitted one. `fit` has the logged times beside the fitted ones."""

    command = "calibrate"

    players: pd.DataFrame
    fit: pd.DataFrame

    def sentences(self) -> list[str]:
        summary = self.summary
        count, unknown = len(summary["players"]), len(summary["undetermined"])
        share = f"{len(FITTED) * count - unknown:,} of the {len(FITTED) * count:,}" if unknown else "all the"
        answer = f"Fitted {share} latencies, rates and step times of {counted(count, 'player')}"
        if summary["fit_error"] is not None:
            transfers = counted(summary["transfers"], "logged transfer")
            answer += f": with them, {transfers} come out {summary['fit_error']:.1%} off on average"
        return [f"{answer}.", f"The fit is through the {summary['transport']} transport."]
