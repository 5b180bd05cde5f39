"""What a fit leaves open, or explains badly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import name_players
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import Seconds
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.network import ServerSpec
from mpfl_sim.studies.calibrate.evidence import one_size
from mpfl_sim.studies.calibrate.fit import KEYS
from mpfl_sim.studies.calibrate.pilot import DIRECTIONS, Pilot
from mpfl_sim.studies.calibrate.result import name_keys
from mpfl_sim.studies.calibrate.rounds import Scatter
from mpfl_sim.studies.calibrate.server import LINKS

_POOR, CONTRARY = 0.1, 0.15  # a mean error, and a rise in one
_ROUGH = 0.05  # a relative standard error
CROWDED = Note(
    "crowded",
    "The players could fill a link that they share, such as the server's. That hides their own rates, so those near "
    "or above their share of it may be far off, however close the fit. Log rounds in which one player at a time has "
    "a large message.",
)


def gaps(pilot: Pilot, unknown: dict[str, list[int]], resting: dict[str, list[int]]) -> Iterator[Note]:
    if absent := sorted(set(range(pilot.players)) - set(pilot.rows["player"])):
        yield Note(
            "absent", f"{pilot.name} has no rows for {name_players(absent)}, so the scenario's values stay there."
        )
    unknown = {key: sorted(set(own) - set(absent)) for key, own in unknown.items()}
    if keys := name_keys({key: own for key, own in unknown.items() if key in KEYS}):
        sizes = (own for way in DIRECTIONS for _, own in pilot.rows.groupby("player")[f"{way}_bytes"])
        cause = "Its messages are too few or too alike, or too small to fill the link, or a slower link hides it."
        remedy = "Log messages of about 1 kB, and others that take a second or more."
        if lacking := [f"{way}_s" for way in DIRECTIONS if f"{way}_s" not in pilot.given]:
            cause, remedy = f"It has no {' or '.join(lacking)}.", "`mpfl-sim pilot` measures the links."
        elif pilot.complete:
            cause = "A slower link or TCP's window hides it, or the messages were too small to fill it."
            remedy = (
                "That matters only for larger messages or another server. Then give the pilot more --time and --budget."
            )
        elif all(one_size(own.dropna().to_numpy()) for own in sizes):
            cause = "It has one size of message only, which cannot tell latency from rate."
        yield Note("undetermined", f"The log cannot fix {keys}, so the scenario's values stay. {cause} {remedy}")
    if own := unknown["step_time"]:
        text = f"The log has no compute times of {name_players(own)}, so the scenario's step_time stays."
        yield Note("undetermined", f"{text} Set that, or give `pilot join` a --step.")
    if keys := name_keys(resting):
        yield Note(
            "conditional", f"The fit of {keys} rests on those values, and holds only for messages of the log's size."
        )


def rough(spreads: np.ndarray) -> Iterator[Note]:
    wide = np.isfinite(spreads) & (spreads > _ROUGH)
    if keys := name_keys({key: np.flatnonzero(wide[:, place]).tolist() for place, key in enumerate(KEYS)}):
        text = f"The log fixes {keys} only roughly, with a standard error of up to {spreads[wide].max():.0%}."
        yield Note("rough", f"{text} Log more rounds, over a wider range of sizes.")


def stand_ins(players: list[int]) -> Iterator[Note]:
    if players:
        text = f"The server's downlink hides the uplink of {name_players(players)}, so twice its rate stands in."
        yield Note("conditional", f"{text} Set the true one before you try a faster server.")


def unfilled(loose: np.ndarray) -> Iterator[Note]:
    if keys := name_keys({key: np.flatnonzero(own).tolist() for key, own in zip(KEYS, loose.T, strict=False)}):
        text = f"No transfer came near the fitted {keys}, which may be far off for larger messages."
        yield Note("unfilled", f"{text} Log longer transfers, as a pilot with more --time and --budget does.")


def misfits(model: Model, best: np.ndarray, final: np.ndarray, scatter: Scatter) -> Iterator[Note]:
    """`best` are the players' errors with every value fitted, and `final` with the scenario's for those unknown."""
    if len(contrary := np.flatnonzero(final > best + CONTRARY)):
        yield Note(
            "contradicted",
            f"The log contradicts the values kept for {name_players(contrary)}: with them its transfers are off by up "
            f"to {final[contrary].max():.0%} on average. Correct those values, and calibrate again.",
        )
    if poor := sorted(set(np.flatnonzero(best > _POOR).tolist()) - {player for _, player in scatter}):
        other = "" if model.scenario.network.kind.tcp else " Or the ideal transport may not be the pilot's."
        yield Note(
            "poor-fit",
            f"The fit is poor for {name_players(poor)}, off by up to {best[poor].max():.0%} on average. The links may "
            f"vary, or the scenario's server or map may not be the pilot's.{other}",
        )


def poor_rounds(error: float | None, rounds: pd.DataFrame) -> Iterator[Note]:
    if error is not None and error > _POOR:
        side = "short" if rounds["fitted_s"].sum() < rounds["logged_s"].sum() else "long"
        text = f"The fit misses the log's own rounds by {error:.0%}, and is on the whole too {side}."
        yield Note("poor-rounds", f"{text} Expect as much of its predictions. The report shows which rounds.")


def server_replaced(given: ServerSpec, fitted: ServerSpec) -> Iterator[Note]:
    for link in LINKS[::-1]:
        if np.isfinite(old := getattr(given, link)) and not 0.9 < (new := getattr(fitted, link)) / old < 1.1:
            shown = new.human() if np.isfinite(new) else "more, and no limit"
            text = f"The scenario's server.{link} is {old.human()}, but the log shows {shown}."
            yield Note("server-replaced", f"{text} The fit goes by the log.")


def overheads(model: Model, pilot: Pilot) -> Iterator[Note]:
    """A pilot that times only the steps cannot see what a framework adds to them."""
    given = [setting.value for setting in model.deployment.first.overheads]
    timed = [(player, own) for player, own in enumerate(pilot.machines) if len(own.step_times) and given[player]]
    if added := [player for player, own in timed if not own.overhead]:
        text = f"The log does not show the scenario's overhead of {name_players(added)}. It stays, on top of"
        yield Note("overhead-kept", f"{text} the logged rounds. Remove players.overhead if the log is of the real job.")
    if cut := [player for player, own in timed if 0 < own.overhead < given[player] / 2]:
        most = Seconds(max(pilot.machines[player].overhead for player in cut)).human()
        text = f"The log shows an overhead of at most {most} for {name_players(cut)}, which replaces the scenario's."
        yield Note("overhead-replaced", f"{text} Set players.overhead again if the real job has more.")


def flattened(model: Model, settings: dict[str, dict[int, Any]]) -> Iterator[Note]:
    values = model.deployment.fleet.values
    if keys := name_keys({key: [p for p in settings[key] if not isinstance(values[key][p], float)] for key in KEYS}):
        yield Note("flattened", f"The scenario's trace or distribution is replaced by the fit for {keys}.")
