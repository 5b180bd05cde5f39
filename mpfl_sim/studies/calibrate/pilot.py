"""A log matched to a scenario's players, and laid out by round and player."""

from collections.abc import Iterable
from copy import copy

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import InputError, in_source, name_numbers, name_players, printable
from mpfl_sim.base.notes import Note
from mpfl_sim.evaluation.pilot import DOWN, UP, Script
from mpfl_sim.inputs.pilot_log import COLUMNS, TIMES, Entry, PilotLog
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.calibrate import rehearsal
from mpfl_sim.studies.calibrate.compute import Machine, machine
from mpfl_sim.studies.calibrate.labels import match

DIRECTIONS = ("upload", "download")  # in the order of a script
OPENINGS = ("nothing", "an upload", "a large upload", "a round")
SMALL_BYTES = 15_000  # TCP's first window. On most links such a message is mostly latency
_MOST_TRANSFERS, _FEWEST_ROUNDS, _MOST_ROUNDS = 1500, 8, 50  # that are played in each try
_SIZES = [f"{way}_bytes" for way in DIRECTIONS]
_ABSURD = 100  # times a player's usual step


class Pilot:
    """`rows` is the whole log. The links are fitted to some of its rounds, if it is long.

    `lines` and `seconds` are in the shape of the script, whose first round warms the connections and is not scored.
    A `joined` log is taken to be of several runs, with a new one, and such a round, wherever the sizes change.
    """

    def __init__(self, log: PilotLog, model: Model) -> None:
        self.name, self.players, self.warnings = printable(log.name), model.game.players, list(log.warnings)
        # `mpfl-sim pilot` logs all that its connections have carried, and is known by its further columns.
        self.complete, self.given = log.streams is not None, log.given
        for fault, lines in log.left_out.items():
            self.leave_out(fault, lines)
        rows = pd.DataFrame(log.entries, columns=Entry._fields)
        with in_source(log.name):
            if not (rows[list(TIMES.values())] >= 0).to_numpy().any():
                raise InputError("no row has a usable time. Give each as a number of seconds above 0.")
            players, self.names, notes = match(rows.groupby("player")["line"].min().to_dict(), model)
            self.warnings += [Note(note.code, f"{self.name} {note.text}") for note in notes]
            rows["player"] = rows["player"].map(players)
            self.rows = rows = self._once(rows).sort_values(["round", "player"], ignore_index=True)
            self.assumed = [amount for amount, time in TIMES.items() if time in log.given and amount not in log.given]
            if "local_steps" in self.assumed:
                rows["local_steps"] = rehearsal.usual_steps(model, rows["player"]).where(rows["compute_s"].notna())
        for way in (way for way in DIRECTIONS if f"{way}_bytes" in self.assumed):
            rows[f"{way}_bytes"] = rehearsal.usual_bytes(model, way, rows["player"]).where(rows[f"{way}_s"].notna())
        self._note_gaps()
        rows["work"] = rehearsal.work(model, rows) if "compute_s" in log.given else np.nan
        self.machines = self._machines(model)
        self._lay_out(joined=False)

    def as_joined(self) -> "Pilot":
        other = copy(self)
        other._lay_out(joined=True)
        return other

    def _lay_out(self, joined: bool) -> None:
        self.joined, self._played = joined, self._thinned()
        self.rounds = self._sample()
        self.lines, self.sizes = self._grid("line"), np.array([self._grid(column) for column in _SIZES])
        self.seconds = np.array([self.timed(f"{way}_s") for way in DIRECTIONS])
        self._compute = np.nan_to_num(np.where(np.isnan(spent := self._grid("spent_s")), self._grid("usual_s"), spent))
        self.warming = (self._grid("warming") == 1).any(axis=1)

    def leave_out(self, fault: str, lines: Iterable[float]) -> None:
        place = f"{self.name}, {name_numbers('line', sorted({*map(int, lines)}))}"
        self.warnings.append(Note("left-out", f"{place}: {fault} is left out."))

    def _warn(self, code: str, text: str) -> None:
        self.warnings.append(Note(code, f"{self.name} {text}"))

    def _once(self, rows: pd.DataFrame) -> pd.DataFrame:
        if (copies := rows.duplicated(list(COLUMNS))).any():
            self.leave_out("A copy of an earlier row", rows["line"][copies])
        rows = rows[~copies]
        for row in rows[rows.duplicated(["round", "player"])].head(1).itertuples():
            first = rows["line"][(rows["round"] == row.round) & (rows["player"] == row.player)].min()
            raise InputError(
                f"this round and player are also on line {first}, with other values. Keep one, or renumber the rounds.",
                f"line {row.line}",
            )
        return rows

    def _note_gaps(self) -> None:
        rounds, present = np.unique(self.rows["round"], return_counts=True)
        # A round of a few players is their turn, from which nobody is missing.
        common = rounds[(2 * present > present.max() + 1) | (present == present.max()) | (rounds == rounds[-1])]
        counts = self.rows["round"].isin(common).groupby(self.rows["player"]).sum()
        if len(gaps := np.flatnonzero(np.diff(rounds) > 1)):
            after = name_numbers("round", rounds[gaps])
            self._warn("gap", f"has a gap after {after}. The fit uses those that it has.")
        if partial := sorted(counts.index[counts < len(common)]):
            self._warn(
                "partial",
                f"lacks some rounds of {name_players(partial)}. The fit uses those that it has, and the "
                "scenario gets no event for a dropout.",
            )

    def _machines(self, model: Model) -> list[Machine]:
        """Leaves in `compute_s` only the times that count. `spent_s` keeps a warming one, as a connection idled."""
        rows, overheads = self.rows, model.deployment.first.overheads
        rows.loc[~(rows["work"] > 0), "compute_s"] = np.nan
        first = rows["compute_s"].notna() & (rows["compute_s"].notna().groupby(rows["player"]).cumsum() == 1)
        usual = rows.groupby(["player", "work"], dropna=False)["compute_s"].transform("quantile", 0.5, "lower")
        slow = (rows["compute_s"] > _ABSURD * usual) & (usual > 0) & ~first
        if (absurd := slow | (rows["compute_s"] < usual / _ABSURD)).any():
            self.leave_out(f"A compute_s over {_ABSURD} times off the player's usual", rows["line"][absurd])
            rows.loc[absurd, "compute_s"] = np.nan
        rows["spent_s"], rows["warming"], rows["usual_s"] = rows["compute_s"], 0.0, np.nan
        machines = [Machine(np.zeros(0), np.zeros(0))] * self.players
        for player, own in rows.groupby("player"):
            timed = own.dropna(subset="compute_s")
            columns = (timed[column].to_numpy(float) for column in ("local_steps", "work", "compute_s"))
            machines[player] = machine(next(columns), next(columns), next(columns), overheads[player].value)
            rows.loc[own.index, "usual_s"] = machines[player].expected(own["work"].to_numpy(float))
            if machines[player].warmed:
                rows.loc[timed.index[0], ["compute_s", "warming"]] = np.nan, 1.0
        return machines

    @property
    def _most_transfers(self) -> int:
        return max(_MOST_TRANSFERS, 2 * _MOST_ROUNDS * self.players if self.complete else 0)

    def _thinned(self) -> pd.DataFrame:
        """The rows, but in a long log without those that only stand by while a few others have their turn."""
        rows = self.rows
        if 2 * len(rows) <= self._most_transfers:
            return rows
        large = rows[_SIZES].max(axis=1) > SMALL_BYTES
        share = large.groupby(rows["round"]).transform("sum") / self.players
        return rows[large | ~share.between(0, 0.25, inclusive="right")]

    def _sample(self) -> np.ndarray:
        """The rounds to play. Each that is scored follows the one before it in the log, which sets TCP's window."""
        rows = self._played
        sizes, present = rows.groupby("round")[_SIZES].mean(), rows.groupby("round").size()
        most = max(self._most_transfers // (2 * self.players), _FEWEST_ROUNDS)
        places = np.arange(len(sizes))
        # Evenly among the sizes, with the extremes, the first turns, and some of every player's.
        if len(sizes) > most and 2 * len(rows) > self._most_transfers:
            in_turn = 2 * present <= self.players
            common = sizes if in_turn.all() else sizes[~in_turn]
            orders = (np.argsort(common[column].fillna(0).to_numpy(), kind="stable") for column in sizes)
            spots = np.linspace(0, len(common) - 1, max(most // 4, 4)).round().astype(int)
            turns = rows[rows["round"].map(in_turn)].groupby("player").head(2)["round"]
            chosen = [*common.index[np.concatenate([order[spots] for order in orders])], *turns]
            timed = rows.dropna(subset=["upload_s", "download_s"], how="all")
            unseen = timed[~timed["player"].isin(timed["player"][timed["round"].isin(chosen)])]
            places = np.flatnonzero(sizes.index.isin([*chosen, *unseen.groupby("player").head(4)["round"]]))
        played = np.union1d(places, (places - 1).clip(0))
        own = rows.pivot(index="round", columns="player", values=list(sizes)).iloc[played].to_numpy(float)
        changes = 1 + np.flatnonzero((abs(np.diff(own, axis=0)) > 0).any(axis=1) & self.joined)
        firsts = np.append(0, changes)
        played = np.insert(played, firsts, played[firsts])
        self._openers = firsts + np.arange(len(firsts))
        self._scored = np.isin(played, places)
        self._scored[self._openers] = False
        return sizes.index.to_numpy()[played]

    def _grid(self, column: str) -> np.ndarray:
        rows = self._played[self._played["round"].isin(self.rounds)]
        table = rows.pivot(index="round", columns="player", values=column)
        return table.reindex(index=self.rounds, columns=range(self.players)).to_numpy(float, copy=True)

    def timed(self, column: str) -> np.ndarray:
        """By round and player, in the rounds that are scored."""
        return np.where(self._scored[:, None], self._grid(column), np.nan)

    def starts(self, way: int) -> np.ndarray:
        """When each transfer set out, from the start of its round. NaN where the log does not say."""
        if way == DOWN:
            return np.zeros(self._compute.shape)
        return self.seconds[DOWN] + (self._compute if self.complete or "compute_s" in self.given else np.nan)

    @property
    def large(self) -> np.ndarray:
        return (self.sizes > SMALL_BYTES) & np.isfinite(self.seconds)

    @property
    def in_crowd(self) -> np.ndarray:
        """The large transfers that had more company than their player had in its own turn, if it had one."""
        sizes = np.where(self.large, self.sizes, 0)
        # Beside a far larger message, one that is just over the first window is no company.
        counted = self.large & (30 * sizes >= sizes.max(axis=2, keepdims=True))
        company = np.where(counted, counted.sum(axis=2, keepdims=True), self.players)
        telling = self.large & (8 * sizes >= sizes.max(axis=1, keepdims=True))
        least = np.where(telling, company, self.players).min(axis=1, keepdims=True)
        return self.large & (company > 1.5 * least)

    @property
    def takes_turns(self) -> bool:
        """Whether each player has, in each direction, a round in which nearly all the bytes are its own."""
        sizes = np.nan_to_num(self.sizes)
        return bool((sizes > 0.9 * sizes.sum(axis=2, keepdims=True)).any(axis=1).all())

    def script(self, openings: np.ndarray) -> Script:
        """A log does not say what came before it, so each player is given one of `OPENINGS`, by its place there."""
        sizes, compute, kinds = self.sizes.copy(), self._compute.copy(), np.array(OPENINGS)[openings]
        for first in self._openers:
            sizes[UP, first] = np.where(kinds == "a large upload", np.fmax.reduce(self.sizes[UP]), sizes[UP, first])
            sizes[UP, first, kinds == "nothing"] = sizes[DOWN, first, kinds != "a round"] = np.nan
            compute[first] *= kinds == "a round"
        return Script(sizes, compute, (np.nansum(self.seconds, axis=0) + compute).max(axis=1), self._openers[1:])
