"""A log matched to a scenario's players, and laid out by round and player."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import InputError, at_key, in_source, name_numbers, name_players, printable, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.evaluation.pilot import DOWN, UP, Script
from mpfl_sim.inputs.fields import Names
from mpfl_sim.inputs.numbering import WHOLE_NUMBER, by_name, by_number
from mpfl_sim.inputs.pilot_log import COLUMNS, Entry, PilotLog
from mpfl_sim.scenario.model import Model

DIRECTIONS = ("upload", "download")  # in the order of a script
OPENINGS = ("nothing", "an upload", "a large upload", "a round")
_MOST_TRANSFERS, _FEWEST_ROUNDS = 1500, 8  # that are played in each try
_ABSURD = 100  # times a player's usual step


class Pilot:
    """`rows` is the whole log. The links are fitted to some of its rounds, if it is long.

    `lines` and `seconds` are in the shape of the script, whose first round warms the connections and is not scored.
    A `joined` log is taken to be of several runs, with a new one, and such a round, wherever the sizes change.
    """

    def __init__(self, log: PilotLog, model: Model, joined: bool = False) -> None:
        self.joined = joined
        self.name, self.players, self.warnings = printable(log.name), model.game.players, list(log.warnings)
        for fault, lines in log.left_out.items():
            self.leave_out(fault, lines)
        rows = pd.DataFrame(log.entries, columns=Entry._fields)
        with in_source(log.name):
            if not (rows[["download_s", "compute_s", "upload_s"]] >= 0).to_numpy().any():
                raise InputError("no row has a usable time. Give each as a number of seconds above 0.")
            rows["player"] = rows["player"].map(self._numbers(rows.groupby("player")["line"].min().to_dict(), model))
            self.rows = self._once(rows).sort_values(["round", "player"], ignore_index=True)
        self._note_gaps()
        self.step_times = self._step_times()
        self.rounds = self._sample()
        self.lines, self.sizes = self._grid("line"), np.array([self._grid(f"{way}_bytes") for way in DIRECTIONS])
        self.seconds = np.array([self._grid(f"{way}_s") for way in DIRECTIONS])
        self.seconds[:, ~self._scored] = np.nan
        usual = [steps.mean() if len(steps) else 0.0 for steps in self.step_times]
        compute = self._grid("compute_s")
        self._compute = np.nan_to_num(np.where(np.isnan(compute), self._grid("local_steps") * usual, compute))

    def leave_out(self, fault: str, lines: Iterable[float]) -> None:
        place = f"{self.name}, {name_numbers('line', sorted({*map(int, lines)}))}"
        self.warnings.append(Note("left-out", f"{place}: {fault} is left out."))

    def _warn(self, code: str, text: str) -> None:
        self.warnings.append(Note(code, f"{self.name} {text}"))

    def _numbers(self, first_lines: dict[str, int], model: Model) -> dict[str, int]:
        """The player that each label stands for: by its name, else by its number, else by its site."""
        names, sites = model.deployment.labels["name"], model.deployment.sites[: self.players]
        numbering = by_number(first_lines, self.players, rf"(?i)(?:player[ _]?)?{WHOLE_NUMBER}")
        if not numbering or set(first_lines) <= set(names):
            own, players = by_name([name or site for name, site in zip(names, sites, strict=True)]), {}
            for label, line in first_lines.items():
                with at_key(f"line {line}"):
                    if not own:
                        raise InputError(f"{quoted(label)} is not a player's number. Give one, or set players.name.")
                    players[label] = own[Names(own, "a player's name").find(label)]
            return players
        if numbering.first:
            self._warn("counted-from-one", "counts the players from 1, so its player 1 is player 0 here.")
        for label, line in first_lines.items():
            if numbering.players.get(label) not in range(self.players):
                raise InputError(
                    f"there is no player {quoted(label)}: the scenario has players 0 to {self.players - 1}. "
                    "Correct the row, or change game.players.",
                    f"line {line}",
                )
        return numbering.players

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
        rounds, counts = np.unique(self.rows["round"]), self.rows["player"].value_counts()
        if len(gaps := np.flatnonzero(np.diff(rounds) > 1)):
            after = name_numbers("round", rounds[gaps])
            self._warn("gap", f"has a gap after {after}. The fit uses those that it has.")
        if partial := sorted(counts.index[counts < len(rounds)]):
            self._warn(
                "partial",
                f"lacks some rounds of {name_players(partial)}. The fit uses those that it has, and the "
                "scenario gets no event for a dropout.",
            )

    def _step_times(self) -> list[np.ndarray]:
        steps = self.rows["compute_s"] / self.rows["local_steps"]
        usual = steps.groupby(self.rows["player"]).transform("quantile", 0.5, interpolation="lower")
        if (absurd := (steps > _ABSURD * usual) & (usual > 0) | (steps < usual / _ABSURD)).any():
            self.leave_out(f"A compute_s over {_ABSURD} times off the player's usual", self.rows["line"][absurd])
            self.rows.loc[absurd, "compute_s"] = np.nan
        kept = {player: own.dropna().to_numpy() for player, own in steps[~absurd].groupby(self.rows["player"])}
        return [kept.get(player, np.zeros(0)) for player in range(self.players)]

    def _sample(self) -> np.ndarray:
        """The rounds to play. Each that is scored follows the one before it in the log, which sets TCP's window."""
        sizes = self.rows.groupby("round")[["upload_bytes", "download_bytes"]].mean()
        most = max(_MOST_TRANSFERS // (2 * self.players), _FEWEST_ROUNDS)
        places = np.arange(len(sizes))
        if len(sizes) > most:  # evenly among the sizes, with the extremes, and some of every player's
            orders = (np.argsort(sizes[column].fillna(0).to_numpy(), kind="stable") for column in sizes)
            spots = np.linspace(0, len(sizes) - 1, max(most // 4, 4)).round().astype(int)
            chosen = sizes.index[np.concatenate([order[spots] for order in orders])]
            timed = self.rows.dropna(subset=["upload_s", "download_s"], how="all")
            unseen = timed[~timed["player"].isin(timed["player"][timed["round"].isin(chosen)])]
            places = np.flatnonzero(sizes.index.isin([*chosen, *unseen.groupby("player").head(4)["round"]]))
        played = np.union1d(places, (places - 1).clip(0))
        own = self.rows.pivot(index="round", columns="player", values=list(sizes)).iloc[played].to_numpy(float)
        changes = 1 + np.flatnonzero((abs(np.diff(own, axis=0)) > 0).any(axis=1) & self.joined)
        firsts = np.append(0, changes)
        played = np.insert(played, firsts, played[firsts])
        self._openers = firsts + np.arange(len(firsts))
        self._scored = np.isin(played, places)
        self._scored[self._openers] = False
        return sizes.index.to_numpy()[played]

    def _grid(self, column: str) -> np.ndarray:
        rows = self.rows[self.rows["round"].isin(self.rounds)]
        table = rows.pivot(index="round", columns="player", values=column)
        return table.reindex(index=self.rounds, columns=range(self.players)).to_numpy(float, copy=True)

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
