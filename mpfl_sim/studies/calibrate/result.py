"""The result of `calibrate`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from mpfl_sim.base.errors import counted, name_players
from mpfl_sim.base.units import BitRate, Seconds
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
    """`scenario` is the fitted one. `fit` has each logged time beside the fitted one, and `rounds` each round's."""

    command = "calibrate"

    players: pd.DataFrame
    fit: pd.DataFrame
    rounds: pd.DataFrame | None = None

    def sentences(self) -> list[str]:
        return [*self._on_rounds(), self._on_players(), *self._on_server(), *self._on_model()]

    def _on_rounds(self) -> Iterator[str]:
        if (error := self.summary["round_error"]) is not None:
            logged, fitted = (Seconds(self.summary[f"rounds_{kind}_s"]).human() for kind in ("logged", "fitted"))
            rounds = counted(self.summary["whole_rounds"], "whole round")
            lead = f"The fit is {error:.1%} off on the log's {rounds}, taken kind by kind."
            yield f"{lead} In all it gives {fitted}, and the log {logged}."

    def _on_server(self) -> Iterator[str]:
        for link in ("uplink", "downlink"):
            rate, queue = (self.summary["server"].get(f"{link}_{part}") for part in ("bps", "queue"))
            found = [BitRate(rate).human()] if rate and f"server.{link}" in self.summary["server_fitted"] else []
            if f"server.{link}_queue" in self.summary["server_fitted"]:
                found.append(f"a queue of about {counted(queue, 'packet')}")
            if found:
                yield f"The server's {link} has {' and '.join(found)}."

        if any(key.endswith("_queue") for key in self.summary["server_fitted"]):
            yield "Packets are dropped there, which makes rounds wander. Allow a prediction 10% either way."

    def _on_model(self) -> Iterator[str]:
        summary = self.summary
        if scattered := summary["scattered"]:
            yield f"Transfers scatter, so a distribution stands for {len(scattered):,} of the latencies and rates."
        if assumed := summary["assumed_columns"]:
            yield f"The log has no {' or '.join(assumed)}, so the scenario is taken to be the pilot's in that."
        control = f", with {summary['congestion_control'].upper()}" if summary["congestion_control"] else ""
        yield f"The fit is through the {summary['transport']} transport{control}."

    def _on_players(self) -> str:
        summary = self.summary
        count, unknown = len(summary["players"]), len(summary["undetermined"])
        share = f"{len(FITTED) * count - unknown:,} of the {len(FITTED) * count:,}" if unknown else "all the"
        answer = f"Fitted {share} latencies, rates and step times of {counted(count, 'player')}"
        if summary["fit_error"] is not None:
            transfers = counted(summary["transfers"], "logged transfer")
            answer += f": with them, {transfers} come out {summary['fit_error']:.1%} off on average"
        return f"{answer}."
