"""The observers that keep some rounds with their errors, in bounded memory, and the spans asked for."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from mpfl_sim.base.timeline import ARRIVED, ROUND, UPDATED
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.engine import Piece, Run

SPAN_COLUMNS = ("round", "kind", "player", "peer", "start_s", "end_s", "bytes")
MAX_SPANS = 1_000_000
_MOST_ROWS, _MOST_CELLS = 2048, 400_000
_EARLY = np.array([0, *accumulate(range(120), lambda round, _: math.ceil(1.25 * round), initial=1)])


class History:
    """Each replica's rounds: every `every`-th and the last. By default `every` doubles as the record fills.

    The default also keeps a few rounds in each octave of the start, where the error may fall within one stride.
    """

    def __init__(self, model: Model) -> None:
        replicas, trials, every = len(model.replicas), model.trials, model.scenario.output.every
        self._every, self._capacity = every, max(100, min(_MOST_ROWS, _MOST_CELLS // trials))
        fields = [("replica", int), ("round", int), ("time_s", float), ("bytes_total", float)]
        self._last = np.zeros(replicas, [*fields, ("error", float, (trials // replicas,))])
        self._last["round"] = -1
        self._parts, self._rows = [self._last[:0]], 0

    def __call__(self, run: Run, piece: Piece) -> None:
        if not len(rounds := piece.rounds):
            return
        rows = np.empty(len(rounds), self._last.dtype)
        rows["replica"], rows["round"], rows["time_s"] = rounds["replica"], rounds["number"], rounds["time"]
        rows["bytes_total"], rows["error"] = piece.delivered, piece.errors
        self._last[rows["replica"]] = rows  # of several, the last stays
        self._parts.append(rows[self._kept(rows)])
        self._rows += len(self._parts[-1]) + 1
        if not self._every and self._rows > 2 * self._capacity * len(self._last):
            self._thin()

    def _kept(self, rows: np.ndarray) -> np.ndarray:
        rounds = rows["round"]
        if self._every:
            return rounds % self._every == 0
        every = 2 ** np.frexp(self._last["round"][rows["replica"]] // self._capacity)[1].astype(int)
        return (rounds % every == 0) | ((rounds < 4 * every) & (_EARLY[np.searchsorted(_EARLY, rounds)] == rounds))

    def _thin(self) -> np.ndarray:
        rows = np.concatenate(self._parts)
        self._parts = [rows := rows[self._kept(rows)]]
        self._rows = len(rows)
        return rows

    def columns(self) -> dict[str, np.ndarray]:
        last = self._last[self._last["round"] >= 0]
        rows, block = np.concatenate([self._thin(), last[~self._kept(last)]]), self._last["error"].shape[1]
        columns = {"trial": (rows["replica"][:, None] * block + np.arange(block)).ravel()}
        columns |= {name: np.repeat(rows[name], block) for name in ("round", "time_s")}
        columns |= {"error": rows["error"].ravel(), "bytes_total": np.repeat(rows["bytes_total"], block)}
        order = np.argsort(columns["trial"], kind="stable")
        return {name: column[order] for name, column in columns.items()}


class Spans:
    """What each player and regional server of replica 0 does when. A span belongs to the round in which it ends."""

    def __init__(self, model: Model) -> None:
        output, self._layout, self._round = model.scenario.output, model.layout, 0
        self._wanted = range(output.spans_from, output.spans_from + output.spans)
        self.rows: list[tuple[Any, ...]] = []

    def __call__(self, run: Run, piece: Piece) -> None:
        if self._round >= self._wanted.stop or not self._wanted:
            return
        own, name, server = piece.entries[piece.entries["replica"] == 0], self._layout.node_name, self._layout.server
        for kind, node, peer, end, start, size in own[["kind", "node", "peer", "time", "start", "size"]].tolist():
            round = self._round = self._round + (kind == ROUND)
            if round in self._wanted and kind == UPDATED:
                self.rows.append((round, "compute", node, None, start, end, None))
            elif round in self._wanted and kind == ARRIVED:
                sides = ("send", node, name(peer)), ("receive", peer, name(node))
                # A regional server's messages to and from its players are among theirs.
                kept = (side for side in sides if side[1] == min(node, peer) or server in (None, node, peer))
                self.rows += [(round, *side, start, end, size) for side in kept if side[1] != server]
        del self.rows[MAX_SPANS:]
