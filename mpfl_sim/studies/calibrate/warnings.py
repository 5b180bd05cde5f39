"""What a fit leaves open, or explains badly."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mpfl_sim.base.errors import name_players
from mpfl_sim.base.notes import Note
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.calibrate.evidence import one_size
from mpfl_sim.studies.calibrate.fit import KEYS
from mpfl_sim.studies.calibrate.pilot import DIRECTIONS, Pilot
from mpfl_sim.studies.calibrate.result import name_keys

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
    if keys := name_keys({key: sorted(set(own) - set(absent)) for key, own in unknown.items()}):
        sizes = (own for way in DIRECTIONS for _, own in pilot.rows.groupby("player")[f"{way}_bytes"])
        cause = "Its messages are too few or too alike, or too small to fill the link, or a slower link hides it."
        if all(one_size(own.dropna().to_numpy()) for own in sizes):
            cause = "It has one size of message only, which cannot tell latency from rate."
        remedy = "Log messages of about 1 kB, and others that take a second or more."
        yield Note("undetermined", f"The log cannot fix {keys}, so the scenario's values stay. {cause} {remedy}")
    if keys := name_keys(resting):
        yield Note(
            "conditional", f"The fit of {keys} rests on those values, and holds only for messages of the log's size."
        )


def rough(spreads: np.ndarray) -> Iterator[Note]:
    wide = np.isfinite(spreads) & (spreads > _ROUGH)
    if keys := name_keys({key: np.flatnonzero(wide[:, place]).tolist() for place, key in enumerate(KEYS)}):
        text = f"The log fixes {keys} only roughly, with a standard error of up to {spreads[wide].max():.0%}."
        yield Note("rough", f"{text} Log more rounds, over a wider range of sizes.")


def misfits(model: Model, best: np.ndarray, final: np.ndarray) -> Iterator[Note]:
    """`best` are the players' errors with every value fitted, and `final` with the scenario's for those unknown."""
    if len(contrary := np.flatnonzero(final > best + CONTRARY)):
        yield Note(
            "contradicted",
            f"The log contradicts the values kept for {name_players(contrary)}: with them its transfers are off by up "
            f"to {final[contrary].max():.0%} on average. Correct those values, and calibrate again.",
        )
    if len(poor := np.flatnonzero(best > _POOR)):
        other = "" if model.scenario.network.kind.tcp else " Or the ideal transport may not be the pilot's."
        yield Note(
            "poor-fit",
            f"The fit is poor for {name_players(poor)}, off by up to {best[poor].max():.0%} on average. The links may "
            f"vary, or the scenario's server or map may not be the pilot's.{other}",
        )


def flattened(model: Model, settings: dict[str, dict[int, Any]]) -> Iterator[Note]:
    values = model.deployment.fleet.values
    if keys := name_keys({key: [p for p in settings[key] if not isinstance(values[key][p], float)] for key in KEYS}):
        yield Note("flattened", f"The scenario's trace or distribution is replaced by one fitted value for {keys}.")
