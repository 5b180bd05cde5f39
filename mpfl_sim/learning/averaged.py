"""The values behind the versions where all share one model: it moves by the mean of the changes that come in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mpfl_sim.base.user_code import Mistake
from mpfl_sim.learning.state import LearningState, Training


@dataclass
class _Regional:
    downloaded: np.ndarray
    model: np.ndarray  # after its own barriers so far


class Averaged(LearningState):
    """An update is worked out when it is counted, so one that is abandoned leaves no trace.

    `regions` has the players of each regional server, by its node. Where changes are `buffered`, the default step is
    their share of all the players at work. Under `overlap` a player's first model serves two updates.
    """

    def __init__(
        self, training: Training, trials: range, regions: Mapping[int, Sequence[int]], buffered: bool, overlap: bool
    ) -> None:
        super().__init__(training, trials, len(regions))
        self._server, self._block = self.game.players, self.game.blocks[0]
        self._step = getattr(training.algorithm, "server_step", None) or (None if buffered else 1.0)
        self.model = np.tile(self.game.start[self._block], (len(trials), 1))
        self._regions, self._regional = regions, dict[int, _Regional]()
        self._unused = set(range(self._server) if overlap else ())  # those yet to use their first model
        self._models: defaultdict[int, list[np.ndarray]] = defaultdict(list)  # downloaded, and not yet worked from
        self._updates: defaultdict[int, list[tuple[np.ndarray, int]]] = defaultdict(list)  # their models and τ
        self._sent_on: dict[int, np.ndarray] = {}  # for each player, the change that its region has sent
        self._changes: dict[int, np.ndarray] = {}  # for the next publication
        self._at_work = 0

    def sent(self, node: int, peer: int) -> None:
        if node == self._server and peer in self._regions:
            model = self.download(peer, self.model)
            self._regional[peer] = _Regional(model, model)
            self._at_work += len(self._regions[peer])
        elif node == self._server:
            self._models[peer].append(self.download(peer, self.model))
            self._at_work += 1
        elif regional := self._regional.get(node):
            players = self._regions[node]
            if self._updates[players[0]]:  # a barrier has ended
                regional.model = regional.model + self._mean({player: self._change(player) for player in players})
            if peer == self._server:
                self._sent_on |= dict.fromkeys(players, self._upload(node, regional.model - regional.downloaded))
            else:
                self._models[peer].append(self.download(peer, regional.model))

    def updated(self, player: int, steps: int) -> None:
        models = self._models[player]
        self._updates[player].append((models[0] if player in self._unused else models.pop(0), steps))
        self._unused.discard(player)

    def abandoned(self, player: int) -> None:
        self._models[player], self._updates[player] = [], []
        self._at_work -= 1

    def counted(self, player: int) -> None:
        if player in self._sent_on:
            self._changes[player] = self._sent_on.pop(player)
        elif self._updates[player]:  # else it is one of a region's further rounds
            self._changes[player] = self._change(player)

    def _change(self, player: int) -> np.ndarray:
        model, steps = self._updates[player].pop(0)
        return self._upload(player, self.descend(player, model, model, steps) - model)

    def _upload(self, node: int, change: np.ndarray) -> np.ndarray:
        encoder = self.uploads[node]
        return encoder.compress(change) if encoder else change

    def _mean(self, changes: dict[int, np.ndarray]) -> np.ndarray:
        weights = self.game.weights[list(changes)]
        return np.tensordot(weights / weights.sum(), np.array(list(changes.values())), 1)

    def round(self) -> list[float]:
        changes, self._changes, measure = self._changes, {}, self.training.measure
        if changes:
            self.model = self.model + (self._step or len(changes) / self._at_work) * self._mean(changes)
            self._at_work -= len(changes)
        self.rounds += 1
        if measure.distance:
            return ((self.model - self.game.equilibrium[self._block]) ** 2).sum(axis=1).tolist()
        try:
            return measure.of(self.joint()).tolist()
        except Mistake as mistake:
            mistake.when(f"round {self.rounds - 1:,}")
            raise

    def joint(self) -> np.ndarray:
        return np.tile(self.model, self.game.players)
