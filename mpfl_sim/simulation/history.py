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
KEPT_TIMELINES = 200  # whose rounds are kept, unless `output.every` is set
_MOST_ROWS, _MOST_CELLS = 2048, 400_000
_EARLY = np.array([0, *accumulate(range(130), lambda round, _: math.ceil(1.25 * round), initial=1)])


class History:
    """Every `every`-th round and the last. By default `every` doubles as the record fills.

    The default also keeps a few rounds in each octave of the start, where the error may fall within one stride.
    Under random timing it keeps the mean error over the draws, and otherwise each one's.
    """

    def __init__(self, model: Model) -> None:
        self._every, self._mean = model.scenario.output.every, model.own_timelines
        self._capacity = max(100, min(_MOST_ROWS, _MOST_CELLS // (KEPT_TIMELINES if self._mean else model.draws)))
        fields = [("round", int), ("time_s", float), ("bytes_total", float)]
        curves, names = 1 if self._mean else model.draws, len(model.game.metric_names)
        self._last = np.zeros(0, [*fields, ("error", float, (curves,)), ("metrics", float, (curves, names))])
        self._parts, self._rows = [self._last], 0

    def __call__(self, run: Run, piece: Piece) -> None:
        if not len(rounds := piece.rounds):
            return
        rows = np.zeros(len(rounds), self._last.dtype)
        rows["round"], rows["time_s"], rows["bytes_total"] = rounds["number"], rounds["time"], piece.delivered
        rows["error"] = piece.errors.mean(axis=1, keepdims=True) if self._mean else piece.errors
        if piece.metrics is not None:
            rows["metrics"] = piece.metrics.mean(axis=1, keepdims=True) if self._mean else piece.metrics
        self._last = rows[-1:]
        self._parts.append(rows[self._kept(rows)])
        self._rows += len(self._parts[-1]) + 1
        if not self._every and self._rows > 2 * self._capacity:
            self._thin()

    def _kept(self, rows: np.ndarray) -> np.ndarray:
        rounds = rows["round"]
        if self._every:
            return rounds % self._every == 0
        every = 2 ** (int(self._last["round"].sum()) // self._capacity).bit_length()
        return (rounds % every == 0) | ((rounds < 4 * every) & (_EARLY[np.searchsorted(_EARLY, rounds)] == rounds))

    def _thin(self) -> np.ndarray:
        rows = np.concatenate(self._parts)
        self._parts = [rows := rows[self._kept(rows)]]
        self._rows = len(rows)
        return rows

    def rows(self) -> np.ndarray:
        return np.concatenate([self._thin(), self._last[~self._kept(self._last)]])


class Spans:
    """What each player and regional server does when. A span belongs to the round in which it ends."""

    def __init__(self, model: Model) -> None:
        output, self._layout, self._round = model.scenario.output, model.layout, 0
        self._wanted = range(output.spans_from, output.spans_from + output.spans)
        self.rows: list[tuple[Any, ...]] = []

    def __call__(self, run: Run, piece: Piece) -> None:
        if self._round >= self._wanted.stop or not self._wanted:
            return
        own, name, server = piece.entries, self._layout.node_name, self._layout.server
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
